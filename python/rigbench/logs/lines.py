"""From a log's bytes to blocks of clean lines, in bounded memory."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from rigbench.errors import InputError

BLOCK_BYTES = 1 << 18
MAX_LINE_CHARS = 1 << 20  # PCM's header for a thousand cores fits.
_KEPT_OF_LONG_LINE = 1 << 14

_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_ARCHIVES = {
    b"PK\x03\x04": "zip",
    b"\xfd7zXZ\x00": "xz",
    b"BZh91AY": "bzip2",
    b"\x28\xb5\x2f\xfd": "zstd",
}
_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z]|[=>78M])"


class UnreadableLog(InputError, ValueError):
    """The log cannot be read without guessing; the message says why."""


def text_blocks(stream: io.BufferedReader, block_bytes: int = BLOCK_BYTES) -> Iterator[str]:
    """Whole lines without colours, each redraw of a progress bar on a line of its own."""
    if stream.peek().startswith(_GZIP_MAGIC):
        chunks = _gunzip(stream, block_bytes)
    else:
        chunks = iter(lambda: stream.read(block_bytes), b"")
    head = next(chunks, b"")
    for magic, name in _OTHER_ARCHIVES.items():
        if head.startswith(magic):
            raise UnreadableLog(f"it is compressed with {name}; unpack it first, or use gzip")
    lines = Lines()
    texts = codecs.iterdecode(chain([head], chunks), _encoding(head), errors="replace")
    yield from filter(None, map(lines.feed, texts))
    if rest := lines.rest():
        yield rest


def is_plain(head: bytes) -> bool:
    """Whether a log that begins with `head` is UTF-8, and not compressed."""
    is_packed = head.startswith((_GZIP_MAGIC, *_OTHER_ARCHIVES))
    return not is_packed and _encoding(head).startswith("utf-8")


def _gunzip(stream: io.BufferedReader, block_bytes: int) -> Iterator[bytes]:
    block = b""
    try:
        with gzip.open(stream) as file, suppress(EOFError):
            # `read` would drop the last block of an archive that was cut off.
            while piece := file.read1(block_bytes):
                block += piece
                if len(block) >= block_bytes:
                    yield block
                    block = b""
        yield block
    except (gzip.BadGzipFile, zlib.error) as error:
        raise UnreadableLog(f"its gzip data is damaged ({error})") from error


def _encoding(head: bytes) -> str:
    if (encoding := json.detect_encoding(head)) in ("utf-8-sig", "utf-16", "utf-32"):
        return encoding  # It has a byte order mark.
    # Four bytes are too few to go by: a rotated log begins with zeros, a progress bar with a block.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) // 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


class Lines:
    """Takes a text in any pieces, and gives it back in whole, clean lines."""

    def __init__(self) -> None:
        self._rest = ""
        self._after_return = False

    def feed(self, piece: str) -> str:
        text = piece[1:] if self._after_return and piece.startswith("\n") else piece
        self._after_return = piece.endswith("\r")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        whole = ""
        if end := text.rfind("\n") + 1:
            whole, self._rest = self._rest + text[:end], text[end:]
        else:
            self._rest += text
        if len(self._rest) > MAX_LINE_CHARS:
            # Keep the end of the line, less any digits whose beginning is cut off.
            self._rest = "…" + self._rest[-_KEPT_OF_LONG_LINE:].lstrip("0123456789.,")
        return _clean(whole)

    def rest(self) -> str:
        return _clean(self._rest)


def _clean(text: str) -> str:
    if "\x1b" in text:
        text = re.sub(_ESCAPES, "", text)
    if "\b" in text:
        text = re.sub("\b\b*", "\n", text)  # Progress bars redraw with backspaces.
    if "\xa0" in text:  # A no-break space is a space, except between thousands.
        text = re.sub(r"\xa0(?!(?<=\d\xa0)\d{3}(?!\d))", " ", text)
    if "#" in text and "1.#" in text:  # Old Windows programs' NaN, which must not read as 1.
        text = re.sub(r"1\.#(?:QNAN|SNAN|IND|INF)\d*", "nan", text)
    for invisible in ("\0", "\ufeff"):
        if invisible in text:
            text = text.replace(invisible, "")
    return text
