"""Numbers, detection, and logs that are long or broken."""

import gzip
import io
import lzma
import re
import sys
import tracemalloc
import zlib
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.errors import InputError
from rigbench.logs import formats
from rigbench.logs.format import all_formats, format_ids
from rigbench.logs.lines import UnreadableLog
from rigbench.logs.numbers import to_decimal, to_number
from rigbench.logs.parsing import UnknownFormat, read_log
from rigbench.paths import project_root
from tests.support.log_parsing import about, joined, read
from tests.support.log_writers import WRITERS

TOTAL = "total images/sec: 12.50\n"
PERF = " Performance counter stats for 'x':\n 1.5 seconds time elapsed\n"


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", "'.", "\u202f,", "\xa0,"]))
def test_a_number_is_the_same_in_every_locale(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert to_number(text) == to_decimal(text) == hundredths / 100


@pytest.mark.parametrize(
    ("text", "context", "value"),
    [
        ("1,234", "loss 0.5", 1234),
        ("1,234", "loss 0,5", 1.234),
        ("1.234", "loss 0,5", 1234),
        ("1.234", "12:00:00,123 shape (3,4) 1.234", 1.234),
        ("0,234", "", 0.234),
        ("1,234,567", "", 1_234_567),
        ("12,34,567.5", "", 1_234_567.5),
        ("1,5e-3", "", 0.0015),
    ],
)
def test_the_neighbours_of_a_number_settle_its_marks(text, context, value):
    assert to_number(text, context) == value


@pytest.mark.parametrize("text", ["1,234", "1.2.3", "1,2,3"])
def test_an_unclear_number_is_refused(text):
    with pytest.raises(UnreadableLog):
        to_number(text)


@pytest.mark.parametrize(
    "log",
    [
        Random(0).randbytes(50_000),
        b"Epoch 1/10\nloss: 0.5\nbatch_size: 32\nCPU(s): 2\nSystem, 12 W\n",
        b"nvidia-smi --query-gpu=power.draw,utilization.gpu --format=csv\n1, 2\n",
    ],
    ids=["noise", "a training loop", "a command"],
)
def test_an_unknown_log_is_answered_with_the_known_formats(log):
    with pytest.raises(UnknownFormat, match=f"not recognised.*{', '.join(format_ids())}"):
        read(log)


@pytest.mark.parametrize("steps", [1, 40_000])
def test_two_formats_in_one_log_are_ambiguous_until_one_is_named(steps):
    lines, expected = WRITERS["tf_cnn_benchmarks"](Random(0), steps)
    with pytest.raises(UnknownFormat, match="could be perf-stat or tf_cnn_benchmarks"):
        read(joined(lines) + PERF)
    assert read(joined(lines) + PERF, "tf_cnn_benchmarks").metrics == about(expected)


@pytest.mark.parametrize("format_id", format_ids())
def test_a_named_format_finds_nothing_in_the_logs_of_the_others(format_id):
    twins = {"tensorflow", "torch7"}  # These two share their closing lines.
    for other, write in WRITERS.items():
        if other != format_id and {other, format_id} != twins:
            with pytest.raises(InputError, match=f"no {format_id} figures"):
                read(joined(write(Random(1), 3)[0]), format_id)


def test_an_empty_log_says_so():
    with pytest.raises(InputError, match="it is empty"):
        read("")


def test_archives_that_cannot_be_read_say_so():
    with pytest.raises(InputError, match="compressed with xz"):
        read(lzma.compress(TOTAL.encode()))
    with pytest.raises(InputError, match="damaged"):
        read(gzip.compress(TOTAL.encode())[:-8] + b"bad sums")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("opening", ["\0", "a\0", "\0" * 4, "\u2588\u2588\n", "\u8bad\u7ec3\n"])
def test_how_a_log_begins_does_not_hide_its_encoding(opening, encoding):
    assert read(f"{opening}\n{TOTAL}".encode(encoding)).metrics == {"samples_per_second": 12.5}


@pytest.mark.parametrize("kept", [0.3, 0.6, 0.99])
def test_a_gzip_that_was_cut_off_gives_all_that_it_holds(kept):
    packed = gzip.compress(joined(f"total images/sec: {n}.25" for n in range(30_000)).encode())
    cut = packed[: int(len(packed) * kept)]
    assert read(cut) == read(zlib.decompressobj(wbits=31).decompress(cut))


@pytest.mark.parametrize("log", [TOTAL.encode("utf-16"), gzip.compress(TOTAL.encode(), mtime=0)])
def test_a_pipe_may_bring_one_byte_at_a_time_and_is_left_open(log):
    class Pipe(io.BytesIO):
        def readinto(self, buffer):
            return super().readinto(memoryview(buffer)[:1])

    pipe = io.BufferedReader(Pipe(log))
    assert read_log(pipe).metrics == {"samples_per_second": 12.5}
    assert not pipe.closed


@pytest.fixture
def formats_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    all_formats.cache_clear()
    yield tmp_path
    all_formats.cache_clear()
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(f"{formats.__name__}.{file.stem}", None)


def test_the_docs_recipe_adds_a_format(formats_folder):
    recipe = (project_root() / "docs/logs.md").read_text().partition("## Adding a format")[2]
    [code] = re.findall(r"```python\n(.*?)```", recipe, re.DOTALL)
    (formats_folder / "my_trainer.py").write_text(code)
    log = read("my-trainer 1.0\nsteady rate: 7.0\nsteady rate: 1.234,5\n")
    assert log == ("my-trainer", {"samples_per_second": 1234.5}, {})
    with pytest.raises(InputError, match="has no `steady rate` line"):
        read("my-trainer 1.0\n")


@pytest.mark.parametrize("piece", [b"a line of no interest\n", b"1", b"Epoch 1/2 - loss: 3 DLL 2 "])
def test_memory_does_not_grow_with_a_log_or_a_line(piece):
    stream = io.BytesIO(gzip.compress(piece * (30_000_000 // len(piece)) + TOTAL.encode(), 1))
    read(TOTAL)  # Loads the formats.
    tracemalloc.start()
    try:
        assert read_log(stream).metrics == {"samples_per_second": 12.5}
        assert tracemalloc.get_traced_memory()[1] < 15_000_000
    finally:
        tracemalloc.stop()
