"""Real git repositories, and a server on loopback that gives them only for a password."""

import base64
import contextlib
import json
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlsplit

import pytest

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
PASSWORD = "s3cret/pass'word"
_SETTINGS = ("user.name=test", "user.email=test@localhost", "protocol.file.allow=always")
_SETTINGS += ("filter.lfs.clean=git-lfs clean -- %f", "init.defaultBranch=main")


def git(folder, *arguments):
    options = [word for setting in _SETTINGS for word in ("-c", setting)]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", str(folder), *options, *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def commit(folder, files=None):
    """Creates the repository if need be, and returns the new commit."""
    folder.mkdir(parents=True, exist_ok=True)
    write(folder, files or {})
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "--template=")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "change")
    return git(folder, "rev-parse", "HEAD")


@contextlib.contextmanager
def serving(root):
    """Yields its URL with the login. Paths under /files/ are plain files; the rest is git's."""
    expected = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, status = urlsplit(self.path), 200
            if self.headers["Authorization"] != expected:
                status, head, body = 401, b'WWW-Authenticate: Basic realm="test"', b""
            elif url.path.startswith("/files/"):
                head, body = b"Content-Type: application/zip", (root / url.path[1:]).read_bytes()
            elif url.path.endswith("/info/lfs/objects/batch"):
                head, body = b"Content-Type: application/vnd.git-lfs+json", self.lfs_places()
            else:
                head, _, body = self.ask_git(url).partition(b"\r\n\r\n")
            self.wfile.write(b"HTTP/1.0 %d -\r\n%s\r\n\r\n%s" % (status, head, body))

        do_POST = do_GET

        def lfs_places(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
            for each in asked:
                href = f"http://{self.headers['Host']}/files/{each['oid']}"
                each["actions"] = {
                    "download": {"href": href, "header": {"Authorization": expected}}
                }
            return json.dumps({"objects": asked}).encode()

        def ask_git(self, url):
            env = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(root),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": url.path,
                "QUERY_STRING": url.query,
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
            }
            sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
            backend = ["git", "http-backend"]
            return subprocess.run(backend, input=sent, env=env, capture_output=True).stdout

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://me:{quote(PASSWORD, safe='')}@127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
