"""`with measure()`: a block of code in this process."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rigbench.api.options import Options, as_record
from rigbench.api.result import Result
from rigbench.api.writers import Writer
from rigbench.host.trial import Bench
from rigbench.sensors.monitors import Monitor


@contextmanager
def measure(
    name: str = "block",
    *,
    monitors: Iterable[str | Monitor] = (),
    writers: Iterable[str | Writer] = (),
    output_dir: str | os.PathLike[str] = ".",
    interval: float = 0.1,
) -> Iterator[Result]:
    """Measure a block in this process. The result is filled in when the block ends, or raises."""
    options = Options(monitors, writers, output_dir, interval)
    output_folder = options.output_folder()
    result = Result()
    with Bench() as bench, tempfile.TemporaryDirectory(prefix="rigbench-") as scratch:
        window = bench.window(
            interval_s=options.interval_s, folder=Path(scratch), monitors=options.monitors
        )
        error = None
        window.open()
        try:
            yield result
        except BaseException as raised:
            error = f"the block raised {type(raised).__name__}"
            raise
        finally:
            result.record = as_record(window.close(error=error), str(name), {})
            options.write(result, output_folder, Path(scratch))
