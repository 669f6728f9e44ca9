"""The real Apptainer, with small images and a registry on loopback."""

import gzip
import hashlib
import io
import json
import os
import platform
import shutil
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.docker_image import root_file_system

AWKWARD = "a,b \"c\" 'd' $HOME `id` $(id) \\ e\nf=é"
CONFIG = {
    "Env": ["PATH=/usr/bin", f"OWN={AWKWARD}", "PYTHONPATH=/own", "BOTH=image"],
    "WorkingDir": "/app",
    "Entrypoint": ["env", "ENTERED=yes"],
}
_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_NEEDED = ("libc.so", "ld-linux", "libselinux", "libpcre")


def find_apptainer() -> str:
    return shutil.which("apptainer") or pytest.skip("needs apptainer")


def sandbox(folder):
    """An image with Python, as a folder: making a SIF of it would take 15 s."""
    with tarfile.open(root_file_system()) as tar:
        tar.extractall(folder, filter="tar")
    return folder


class SmallImage:
    """A shell and a few programs. /app is a link to /opt/app, which holds own.txt and pkg/a."""

    def __init__(self, config=CONFIG):
        layer = io.BytesIO()
        with tarfile.open(root_file_system()) as whole, tarfile.open(None, "w", layer) as tar:
            for entry in whole:
                is_wanted = "lib" not in entry.name or any(map(entry.name.__contains__, _NEEDED))
                if is_wanted and "python" not in entry.name:
                    tar.addfile(entry, whole.extractfile(entry) if entry.isfile() else None)
            _add(tar, {"opt/app/own.txt": b"own\n", "opt/app/pkg/a": b"a\n"})
            link = tarfile.TarInfo("app")
            link.type, link.linkname = tarfile.SYMTYPE, "/opt/app"
            tar.addfile(link)
        self.layer = gzip.compress(layer.getvalue(), 1)
        self.config = json.dumps(
            {
                "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
                "os": "linux",
                "config": config,
                "rootfs": {"type": "layers", "diff_ids": [digest(layer.getvalue())]},
            }
        ).encode()
        self.manifest = json.dumps(
            {
                "schemaVersion": 2,
                "mediaType": _MANIFEST,
                "config": _descriptor("config.v1+json", self.config),
                "layers": [_descriptor("layer.v1.tar+gzip", self.layer)],
            }
        ).encode()
        self.digest = digest(self.manifest)

    def save(self, path):
        """As `docker save` does."""
        listing = json.dumps([{"Config": "config", "RepoTags": ["a:1"], "Layers": ["layer"]}])
        files = {"config": self.config, "layer": gzip.decompress(self.layer)}
        with tarfile.open(path, "w") as tar:
            _add(tar, {**files, "manifest.json": listing.encode()})
        return path


@contextmanager
def registry(image):
    """Serves it as `server.name`, and lists the paths asked for in `server.asked`."""
    blobs = {f"/v2/lab/small/blobs/{digest(each)}": each for each in (image.config, image.layer)}
    names = (f"/v2/lab/small/manifests/{name}" for name in ("1", image.digest))
    files = {"/v2/": b"{}", **blobs, **dict.fromkeys(names, image.manifest)}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            unknown = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
            body = files.get(self.path, unknown)
            if "/blobs/" in self.path:
                server.is_open.wait()
            self.send_response(200 if self.path in files else 404)
            self.send_header("Content-Type", _MANIFEST)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", digest(body))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.name, server.asked = f"127.0.0.1:{server.server_port}/lab/small:1", []
        server.files = files
        server.is_open = threading.Event()  # While it is not, a pull waits.
        server.is_open.set()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.is_open.set()
            server.shutdown()


def push_sif(server, sif):
    """As `apptainer push` does. Returns its name."""
    kind, content = "application/vnd.sylabs.sif", sif.read_bytes()
    layer = {**_descriptor("", content), "mediaType": f"{kind}.layer.v1.sif"}
    layer["annotations"] = {"org.opencontainers.image.title": sif.name}
    config = {**_descriptor("", b"{}"), "mediaType": f"{kind}.config.v1+json"}
    manifest = {"schemaVersion": 2, "mediaType": _MANIFEST, "config": config, "layers": [layer]}
    server.files["/v2/lab/small/manifests/sif"] = json.dumps(manifest).encode()
    server.files.update({f"/v2/lab/small/blobs/{digest(each)}": each for each in (b"{}", content)})
    return f"oras://{server.name.removesuffix('1')}sif"


def host_path():
    """For a host's `rigbench_env`."""
    return f"/usr/bin:/bin:{os.path.dirname(os.path.realpath(find_apptainer()))}"


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _descriptor(kind, content):
    media_type = f"application/vnd.oci.image.{kind}"
    return {"mediaType": media_type, "digest": digest(content), "size": len(content)}


def _add(tar, files):
    for name, content in files.items():
        entry = tarfile.TarInfo(name)
        entry.size = len(content)
        tar.addfile(entry, io.BytesIO(content))
