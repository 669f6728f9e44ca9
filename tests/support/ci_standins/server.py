"""A loopback HTTP server that the GitHub and GitLab stand-ins build on."""

import json
import re
import secrets
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class Reply(Exception):
    """Raised by a route to answer with an error."""

    def __init__(self, status, message, headers=None):
        self.status, self.message, self.headers = status, message, headers or {}


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: dict
    bearer: str


def route(method, pattern, status=200):
    def mark(function):
        function.route = (method, pattern, status)
        return function

    return mark


class Server:
    def __init__(self):
        self.requests = []
        self.files = {}
        self.moved = {}
        self.faults = []  # Replies that the next requests get.
        self.secrets = []
        self.runners = {}
        self.jobs = []
        self.finished = {}
        self._last_id = 0
        self._mutex = threading.Condition()
        self._routes = [getattr(self, name) for name in dir(type(self)) if name.startswith("on_")]
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                owner._serve(self)

            do_POST = do_PUT = do_DELETE = do_GET

            def log_message(self, *arguments):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = lambda *_: None  # Runners are stopped in mid-request.
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._http.shutdown()
        self._http.server_close()

    def secret(self, prefix):
        self.secrets.append(prefix + secrets.token_hex(12))
        return self.secrets[-1]

    def next_id(self):
        self._last_id += 1
        return self._last_id

    def submit(self, script):
        """Queue a job for the next runner that asks; its result comes to `finished[id]`."""
        with self._mutex:
            job = {"id": self.next_id(), "script": script}
            self.jobs.append(job)
            self._mutex.notify_all()
        return job["id"]

    def writes(self):
        """The requests made with the API token that could have changed something."""
        return [r for r in self.requests if r.method != "GET" and r.bearer == self.api_token]

    @staticmethod
    def page(request, items, default):
        size = min(int(request.query.get("per_page", default)), 100)
        start = (int(request.query.get("page", 1)) - 1) * size
        return items[start : start + size]

    @route("POST", "/standin/wait")
    def on_wait(self, request):
        """A long poll: a runner that asked often would starve an emulated machine."""
        self._mutex.wait_for(lambda: self.jobs, 50)

    @route("POST", r"/standin/finished/(\d+)")
    def on_finished(self, request, job):
        self.finished[int(job)] = request.body

    def _serve(self, handler):
        address = urlsplit(handler.path)
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        request = Request(
            handler.command,
            address.path,
            dict(parse_qsl(address.query)),
            json.loads(body or "{}"),
            handler.headers.get("Authorization", "").partition(" ")[2],
        )
        headers = {}
        try:
            with self._mutex:
                self.requests.append(request)
                status, reply = self._answer(request)
        except Reply as error:
            status, reply, headers = error.status, {"message": error.message}, error.headers
        if not isinstance(reply, bytes):
            reply = b"" if status == 204 else json.dumps(reply).encode()
        handler.send_response_only(status)  # With no Date but the test's.
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(reply)

    def _answer(self, request):
        if self.faults:
            raise self.faults.pop(0)
        if request.path in self.moved:
            raise Reply(301, "Moved Permanently", {"Location": self.moved[request.path]})
        if request.path in self.files:
            return 200, self.files[request.path]
        for function in self._routes:
            method, pattern, status = function.route
            if method == request.method and (found := re.fullmatch(pattern, request.path)):
                return status, function(request, *map(unquote, found.groups()))
        raise Reply(404, "Not Found")
