import socket
import threading

import pytest

from rigbench import http_client


def test_an_error_reply_that_breaks_off_still_gives_its_status():
    def answer():
        with server.accept()[0] as client:
            client.recv(65536)
            client.sendall(b"HTTP/1.1 404 Not Found\r\nTransfer-Encoding: chunked\r\n\r\n9\r\n{")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(http_client.Refused, match=r"gave 404 \(Not Found\)"):
            http_client.call("GET", f"http://127.0.0.1:{server.getsockname()[1]}/")
