import errno
import socket

import pytest

from rigbench.loadgen.endpoint import Endpoint


@pytest.mark.parametrize("path", ["", "/v1", "/v1/chat/completions"])
def test_the_servers_address_and_the_apis_are_the_same(path):
    request = Endpoint(f"http://127.0.0.1:8000/llm{path}", "key\n").chat_request(b"{}")
    assert request.startswith(b"POST /llm/v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1:8000\r\n")
    assert b"\r\nAuthorization: Bearer key\r\nAccept" in request


def test_an_address_that_cannot_be_bound_is_another_hosts(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EADDRNOTAVAIL, "not here")

    assert Endpoint("http://127.0.0.1:1").is_local()
    monkeypatch.setattr(socket.socket, "bind", refuse)
    assert not Endpoint("http://127.0.0.1:1").is_local()
