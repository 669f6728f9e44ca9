"""Masking a stream passes on each finished line at once, and no secret wherever it is cut."""

import base64
import html
import json
import random
import shlex
from urllib.parse import quote, quote_plus

import pytest

from rigbench.masking.redaction import Secrets, masked

KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBg+kqhki/G9w0B\nAQEFAASCBKcwgg==\n-----END KEY-----"
ACCOUNT = json.dumps({"type": "service_account", "key": KEY}, indent=2)
SPELLINGS = [
    *(str, str, repr, ascii, json.dumps, html.escape, shlex.quote, quote, quote_plus),
    lambda text: json.dumps(json.dumps(text)),
    lambda text: base64.b64encode(text.encode()).decode(),
    lambda text: text.replace("\n", "\r\n"),
    lambda text: "\n".join(text.split()),
    lambda text: "\n  ".join(shlex.quote(text).split()),
]


def stream(secrets, chunks):
    written = held = b""
    for chunk in chunks:
        held += chunk
        spans, safe = secrets.split(held, more_follows=True)
        written, held = written + masked(held[:safe], spans), held[safe:]
    return written, held


@pytest.mark.parametrize("secret", ["hunter22", "open sesame", "a long walk", KEY, ACCOUNT])
def test_no_finished_line_is_held_back(secret):
    ordinary = b"{'loss': 2.3}\nopen a file\n{\n  \"epoch\": 1\n}\n----------\n"
    data = ordinary + f"{secret}\n50%\rmore".encode()
    assert stream(Secrets([secret]), [data]) == (ordinary + b"***\n50%\r", b"more")


def test_a_line_that_may_begin_a_secret_waits_only_for_the_next():
    secrets = Secrets(["open sesame"])
    assert stream(secrets, [b"1\nis open\n"]) == (b"1\n", b"is open\n")
    assert stream(secrets, [b"1\nis open\n", b"2\n"]) == (b"1\nis open\n2\n", b"")


def printed(rng, secret):
    """A spelling, or only its beginning, and what follows."""
    if rng.random() < 0.1:
        data = secret.encode(rng.choice(["utf-16-le", "utf-32-le"]))
    else:
        data = rng.choice(SPELLINGS)(secret).encode()
    end = rng.choice([None, None, rng.randrange(len(data))])
    return data[:end] + rng.choice([b"", b"\n", b"\r", b" 12\n", b"'\n"])


@pytest.mark.parametrize("seed", range(3))
def test_the_log_is_the_same_wherever_the_stream_is_cut(seed):
    rng = random.Random(seed)
    letters = [*"abcdefgh12 \n\n\t'\"\\/{+äĊ😀", "\r\n"]
    for _ in range(5):
        values = ["".join(rng.choices(letters, k=rng.randint(6, 20))).strip() for _ in range(2)]
        values.append(rng.choice([KEY, ACCOUNT, "a b a", "' ab", "ab\nab '", "1212"]))
        secrets = Secrets(values)
        data = b"".join(printed(rng, rng.choice(values)) for _ in range(5))
        whole = masked(data, secrets.spans(data))
        for most in (1, 7, 60):
            ends = [0]
            while ends[-1] < len(data):
                ends.append(ends[-1] + rng.randint(1, most))
            written, held = stream(secrets, (data[a:b] for a, b in zip(ends, ends[1:])))
            assert written + masked(held, secrets.spans(held)) == whole, (values, data)
