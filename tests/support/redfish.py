"""A Redfish service on loopback, with TLS and a login."""

import base64
import contextlib
import json
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

USER, PASSWORD = "monitor", "s3cret-of-redfish"
CHASSIS = "/redfish/v1/Chassis"
POWER = f"{CHASSIS}/1/Power"
_NEW_CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bmc "
    "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
)


class RedfishBmc:
    """`watts` is a number or a function.

    `resources` maps a path to a document, or to a function that takes the request's handler and
    returns a document, or answers by itself.
    """

    def __init__(self, watts=300, *, resources=None, password=PASSWORD, tls=True):
        self.watts, self.password, self._tls = watts, password, tls
        self.requests, self.connections = [], []
        self.resources = resources or {
            CHASSIS: {"Members": [{"@odata.id": f"{CHASSIS}/1"}]},
            f"{CHASSIS}/1": {"ChassisType": "RackMount", "Power": {"@odata.id": POWER}},
            POWER: lambda _: {"PowerControl": [{"PowerConsumedWatts": self._watts_now()}]},
        }

    def __enter__(self):
        self._stack = contextlib.ExitStack()
        self._server = self._stack.enter_context(_Server(("127.0.0.1", 0), _Handler))
        self._server.bmc, self._server.context = self, None
        self.url = f"http{'s' * self._tls}://127.0.0.1:{self._server.server_port}"
        self.entry = {"type": "redfish", "url": self.url, "user": USER, "password": self.password}
        if self._tls:
            if not shutil.which("openssl"):
                pytest.skip("needs openssl")
            folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            folder.chmod(0o755)  # For hosts of another user.
            subprocess.run(_NEW_CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
            self._server.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._server.context.load_cert_chain(folder / "certificate.pem", folder / "key.pem")
            self.entry["ca_file"] = str(folder / "certificate.pem")
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self.drop_connections()
        self._stack.close()

    def drop_connections(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _watts_now(self):
        return self.watts() if callable(self.watts) else self.watts


class _Server(ThreadingHTTPServer):
    def finish_request(self, request, address):
        with contextlib.suppress(OSError):
            if self.context:
                request = self.context.wrap_socket(request, server_side=True)
            with request:
                self.bmc.connections.append(request)
                super().finish_request(request, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        bmc = self.server.bmc
        bmc.requests.append(self.path)
        login = base64.b64encode(f"{USER}:{bmc.password}".encode()).decode()
        if bmc.password and self.headers["Authorization"] != f"Basic {login}":
            self.answer(401)
        elif (found := bmc.resources.get(self.path)) is None:
            self.answer(404)
        elif (found := found(self) if callable(found) else found) is not None:
            self.answer(200, json.dumps(found).encode())

    def answer(self, status, body=b"{}", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        return
