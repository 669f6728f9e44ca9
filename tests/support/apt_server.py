"""Signed apt repositories on loopback: Debian's real packages, or stand-ins for a vendor's."""

from __future__ import annotations

import hashlib
import tempfile
import threading
from collections import defaultdict
from email.utils import formatdate
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.vm_image import KEYRING, cached, debian_mirror, debian_root, run

DEBIAN_COMPONENTS = ("main", "contrib", "non-free", "non-free-firmware")


class _QuietHandler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def send_head(self):
        del self.headers["If-Modified-Since"]  # Tests change a file twice within a second.
        return super().send_head()


class AptServer:
    def __init__(self, folder: Path):
        self._files = folder / "served"
        self._files.mkdir(parents=True)
        handler = partial(_QuietHandler, directory=self._files)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self._home = tempfile.TemporaryDirectory()  # Short, as it holds gpg's sockets.
        self._gpg("--passphrase", "", "--quick-generate-key", "tests", "ed25519", "sign", "never")
        self.key = self._gpg("--armor", "--export").encode()
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        run("gpgconf", "--homedir", self._home.name, "--kill", "gpg-agent")
        self._home.cleanup()

    def add_file(self, path: str, content: bytes) -> str:
        file = self._files / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return f"{self.url}/{path}"

    def add_repository(
        self, path: str, debs, suite: str = "/", component: str | None = None
    ) -> str:
        """Suite "/" makes it flat. With no component, packages go where Debian has them."""
        flat = suite == "/"
        components = [component] if component else DEBIAN_COMPONENTS
        index_of = {x: "Packages" if flat else f"{x}/binary-amd64/Packages" for x in components}
        indexes = defaultdict(str, dict.fromkeys(index_of.values(), ""))
        pool = self._files / path / "pool"
        pool.mkdir(parents=True, exist_ok=True)
        for deb in debs:
            link = pool / deb.name.replace("%", "_")
            link.unlink(missing_ok=True)
            link.symlink_to(deb)
            control = run("dpkg-deb", "--field", deb)
            area = next((x for x in components if f"\nSection: {x}/" in control), components[0])
            indexes[index_of[area]] += (
                f"{control}Filename: pool/{link.name}\nSize: {deb.stat().st_size}\n"
                f"SHA256: {hashlib.sha256(deb.read_bytes()).hexdigest()}\n\n"
            )
        base = path if flat else f"{path}/dists/{suite}"
        release = f"Date: {formatdate(0, usegmt=True)}\n"
        if not flat:
            release += f"Codename: {suite}\nArchitectures: amd64\n"
            release += f"Components: {' '.join(components)}\n"
        release += "SHA256:\n"
        for name, text in indexes.items():
            content = text.encode()
            self.add_file(f"{base}/{name}", content)
            release += f" {hashlib.sha256(content).hexdigest()} {len(content)} {name}\n"
        self.add_file(f"{base}/InRelease", self._gpg("--clearsign", input=release).encode())
        return f"{self.url}/{path}"

    def _gpg(self, *arguments, **options) -> str:
        # An old key stays valid for a guest whose clock lags.
        fixed = ("--homedir", self._home.name, "--batch", "--faked-system-time", "20240101T000000!")
        return run("gpg", *fixed, *arguments, **options)


def build_deb(folder: Path, name: str, version: str, files=None, depends="", postinst="") -> Path:
    """A stand-in package. A file whose text starts with #! is a program."""
    tree = folder / f"{name}_{version.replace(':', '_')}"
    control = f"Package: {name}\nVersion: {version}\nArchitecture: amd64\nMaintainer: tests\n"
    control += f"Depends: {depends}\n" if depends else ""
    contents = {"DEBIAN/control": control + "Description: stand-in\n", **(files or {})}
    if postinst:
        contents["DEBIAN/postinst"] = f"#!/bin/sh\nset -e\n{postinst}\n"
    for path, content in contents.items():
        data = content if isinstance(content, bytes) else content.encode()
        file = tree / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        file.chmod(0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644)
    run("dpkg-deb", "--root-owner-group", "-Znone", "--build", tree, f"{tree}.deb")
    return Path(f"{tree}.deb")


def debian_debs(suite: str, names) -> list[Path]:
    """Debian's real packages of these names, with all that a bare host lacks to install them."""
    status = debian_root(suite) / "var/lib/dpkg/status"

    def update(folder: Path) -> None:
        (folder / "lists/partial").mkdir(parents=True)
        source = f"deb [signed-by={KEYRING}] {debian_mirror()} {suite} "
        (folder / "sources.list").write_text(source + " ".join(DEBIAN_COMPONENTS) + "\n")
        apt_get(folder, folder, "update", "--error-on=any")

    def download(folder: Path) -> None:
        (folder / "partial").mkdir()
        lists = cached(f"lists-{suite}", status, update)
        apt_get(lists, folder, "install", "--download-only", "--no-install-recommends", *names)

    def apt_get(lists: Path, archives: Path, *arguments) -> None:
        options = {
            "Dir::Etc::SourceList": lists / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": lists / "lists",
            "Dir::State::Status": status,
            "Dir::Cache::Archives": archives,
            "APT::Sandbox::User": "root",
            "Debug::NoLocking": "true",
        }
        run("apt-get", "--yes", *(f"-o{key}={value}" for key, value in options.items()), *arguments)

    return sorted(cached(f"debs-{suite}", (status, sorted(names)), download).glob("*.deb"))
