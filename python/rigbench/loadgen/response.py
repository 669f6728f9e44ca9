"""An HTTP response, decoded as its bytes arrive. Hosts have no asynchronous HTTP library."""

from __future__ import annotations

import math
import re

_LONGEST_LINE_BYTES = 2**24
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})")
_CHUNKED = re.compile(rb"\ntransfer-encoding:.*chunked", re.IGNORECASE)
_ONE_CHUNK = re.compile(rb"([0-9a-fA-F]+)\r\n(.*\n)\r\n", re.DOTALL)
_LENGTH = re.compile(rb"\ncontent-length:\s*(\d+)", re.IGNORECASE)


class Response:
    def __init__(self) -> None:
        self.status = 0  # Until the head has come.
        self.is_complete = False
        self._is_chunked = self._is_between_chunks = False
        self._left = 0.0  # Bytes of the body, or of its current chunk.
        self._undecoded = self._line = b""

    def lines(self, data: bytes) -> list[bytes]:
        """The body's lines that `data` completes. Empty data is the end. Raises ValueError."""
        if self._is_between_chunks and (whole := _ONE_CHUNK.fullmatch(data)):  # As most reads are.
            size, body = whole.groups()
            if int(size, 16) == len(body):
                return body.split(b"\n")[:-1]
        self.is_complete = not data
        data, self._undecoded = self._undecoded + data, b""
        if not self.status:
            data = self._after_head(data)
        if self._is_chunked:
            data = self._dechunked(data)
        elif self.status:
            self._left -= len(data)
            self.is_complete |= self._left <= 0
        lines = (self._line + data).split(b"\n")
        self._line = b"" if self.is_complete else lines.pop()
        if len(self._line) + len(self._undecoded) > _LONGEST_LINE_BYTES:
            raise ValueError(f"a line is longer than {_LONGEST_LINE_BYTES:,} bytes")
        is_amid = self._left or self._line or self._undecoded
        self._is_between_chunks = self._is_chunked and not is_amid
        return lines

    def _after_head(self, data: bytes) -> bytes:
        if not (end := _END_OF_HEAD.search(data)):
            self._undecoded = data
            return b""
        head, body = data[: end.start()], data[end.end() :]
        if not (status := _STATUS.match(head)):
            raise ValueError("it is not HTTP")
        if int(status[1]) < 200:  # The real head follows.
            return self._after_head(body)
        self.status, self._is_chunked = int(status[1]), bool(_CHUNKED.search(head))
        if not self._is_chunked:
            self._left = int(length[1]) if (length := _LENGTH.search(head)) else math.inf
        return body

    def _dechunked(self, data: bytes) -> bytes:
        body, place, left = b"", 0, int(self._left)
        while True:
            part = data[place : place + left]
            body, place, left = body + part, place + len(part), left - len(part)
            if (end := data.find(b"\n", place)) < 0:
                break
            size, place = data[place:end].strip(), end + 1
            if size and (left := int(size.partition(b";")[0], 16)) <= 0:
                self.is_complete = True
                break
        self._undecoded, self._left = data[place:], max(left, 0)
        return body
