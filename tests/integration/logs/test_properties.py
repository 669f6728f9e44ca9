"""What must hold for every format, however its log was written down."""

import gzip
import io
import math
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.errors import InputError
from rigbench.logs.format import format_ids
from rigbench.logs.lines import text_blocks
from rigbench.logs.parsing import LogReader
from tests.support.log_parsing import about, joined, read
from tests.support.log_writers import WRITERS

every_format = pytest.mark.parametrize("format_id", WRITERS)
quickly = settings(derandomize=True, database=None, deadline=None, max_examples=15)
seeds = st.integers(0, 2**32)


def prefixed(prefix):
    return lambda lines: joined(prefix + line for line in lines)


VARIANTS = {
    "plain": joined,
    "CRLF": lambda lines: joined(lines).replace("\n", "\r\n"),
    "CR": lambda lines: joined(lines).replace("\n", "\r"),
    "BOM": lambda lines: joined(lines).encode("utf-8-sig"),
    "UTF-16": lambda lines: joined(lines).replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda lines: joined(lines).encode("utf-16-be"),
    "UTF-16LE without a mark": lambda lines: joined(lines).encode("utf-16-le"),
    "UTF-32": lambda lines: joined(lines).encode("utf-32"),
    "zeros after a rotation": lambda lines: "\0" * 4099 + joined(lines),
    "gzip": lambda lines: gzip.compress(joined(lines).encode()),
    "gzip in members": lambda lines: b"".join(gzip.compress(f"{x}\n".encode()) for x in lines),
    "gzip without its end": lambda lines: gzip.compress(joined(lines).encode("utf-16"))[:-8],
    "invalid bytes": lambda lines: b"\x80\xfe\xc3(\n" + joined(lines).encode() + b"\xe2\x82",
    "zeros after a crash": lambda lines: joined(lines) + "\0" * 5000,
    "colours": lambda lines: joined(f"\x1b[1;32m{line}\x1b[0m\x1b[K" for line in lines),
    "redrawn bars": lambda lines: joined(["", *(f" 10%|#   |\r 90%|### |\r{x}" for x in lines)]),
    "no-break spaces": lambda lines: joined(lines).replace("  ", "\xa0 "),
    "torchrun": prefixed("[rank0]:"),
    "mpirun": prefixed("[1,0]<stdout>:"),
    "srun": prefixed(" 0: "),
    "docker logs": prefixed("2024-12-31T23:59:59.123456789Z "),
    "compose": prefixed("trainer-1  | "),
    "ts": prefixed("[2024-12-31 23:59:59] "),
    "logging": prefixed("2024-12-31 23:59:59,123 "),
}


def test_every_format_has_a_writer():
    assert sorted(WRITERS) == format_ids()


@every_format
@quickly
@given(seed=seeds, steps=st.integers(1, 6))
def test_a_log_gives_the_figures_that_it_was_written_from(format_id, seed, steps):
    lines, expected = WRITERS[format_id](Random(seed), steps)
    for name, variant in VARIANTS.items():
        log = read(variant(lines))
        assert (log.format, log.metrics, log.missing) == (format_id, about(expected), {}), name


@every_format
@quickly
@given(seed=seeds, block_bytes=st.integers(1, 300))
def test_where_the_blocks_end_does_not_matter(format_id, seed, block_bytes):
    lines, expected = WRITERS[format_id](Random(seed), 5)
    reader, stream = LogReader(), io.BufferedReader(io.BytesIO(VARIANTS["CRLF"](lines).encode()))
    for text in text_blocks(stream, block_bytes):
        reader.feed(text)
    assert reader.result().metrics == about(expected)


def metrics_or_none(text, format_id):
    try:
        return read(text, format_id).metrics
    except InputError:
        return {}


@every_format
@pytest.mark.parametrize("seed", [0, 1, 5])
def test_a_cut_off_line_counts_as_whole_or_as_absent_but_never_as_a_shorter_number(format_id, seed):
    lines, _ = WRITERS[format_id](Random(seed), 2)
    for count, line in enumerate(lines):
        before = joined(lines[:count])
        sound = [metrics_or_none(before + end, format_id) for end in ("", line + "\n")]
        for length in range(1, len(line) + 1):
            for name, value in metrics_or_none(before + line[:length], format_id).items():
                assert value in [metrics.get(name) for metrics in sound], (name, line[:length])


@every_format
@settings(quickly, max_examples=40)
@given(seed=seeds)
def test_a_damaged_log_gives_finite_figures_or_a_message(format_id, seed):
    random = Random(seed)
    text = joined(WRITERS[format_id](random, 2)[0])
    pieces = ["", "", ",", ".", "0", "9" * 400, "e999", "nan", "-", "\n", " ", "²", "٣", "1,2,3"]
    for _ in range(random.randrange(1, 25)):
        at = random.choice([at for at, letter in enumerate(text) if letter.isdigit()] or [0])
        text = text[:at] + random.choice(pieces) + text[at + random.randrange(4) :]
    for value in metrics_or_none(text, format_id).values():
        values = value if isinstance(value, list) else [value]
        assert isinstance(value, str) or all(map(math.isfinite, values))
