"""Installed as `sitecustomize`, so that a workload's Python writes each line whole, and at once.

PYTHONUNBUFFERED alone writes each piece of a `print` by itself, and the 7s of two processes can
then be read as 77. This runs in the workload's interpreter, even Python 2, so types are comments.
"""

import os
import sys

BY_LINES = "lines"  # To Python itself, as good a value of PYTHONUNBUFFERED as 1.
FORCED = "RIGBENCH_FLUSH_LINES"  # Set where phases are timed by lines, which must then never wait.


def _buffer_lines():  # type: () -> None
    with open("/proc/self/cmdline", "rb") as file:
        for word in file.read().split(b"\0")[1:]:
            if not word.startswith(b"-"):
                break
            if b"u" in word:  # Whoever gave -u may be waiting for a prompt that ends no line.
                return
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(line_buffering=True, write_through=False)


def _run_displaced_sitecustomize():  # type: () -> None
    place = sys.path.index(os.path.dirname(__file__))
    here, ours = sys.path.pop(place), sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours
    finally:
        sys.path.insert(place, here)


if __name__ == "sitecustomize":
    _is_forced = FORCED in os.environ and not getattr(sys.stdout, "write_through", True)
    _is_wanted = _is_forced or os.environ.get("PYTHONUNBUFFERED") == BY_LINES
    if _is_wanted and os.path.exists("/proc/self"):
        _buffer_lines()
    _run_displaced_sitecustomize()
