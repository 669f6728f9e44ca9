"""Reading a log that a test holds in a string."""

import io

import pytest

from rigbench.logs.parsing import read_log


def read(log, format_id="auto"):
    return read_log(io.BytesIO(log.encode() if isinstance(log, str) else log), format_id)


def joined(lines):
    return "".join(line + "\n" for line in lines)


def about(metrics):
    return {
        name: value if isinstance(value, str) else pytest.approx(value, rel=1e-9, abs=1e-9)
        for name, value in metrics.items()
    }
