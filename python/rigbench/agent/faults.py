"""Tells a fault that costs one trial from one that ends the host's run."""

from __future__ import annotations

import contextlib
import errno
import traceback
from collections.abc import Callable, Iterator

from rigbench.agent.job import Job
from rigbench.agent.undo import RestoreError
from rigbench.errors import RigbenchError
from rigbench.masking.redaction import Secrets


def describe(error: Exception, job: Job) -> str:
    """Call it while the error is being handled."""
    if isinstance(error, RigbenchError):
        return str(error)
    if _is_disk_full(error):
        return (
            f"the host's disk is full at {job['home']}. Make room there (`rigbench clean` "
            "removes old environments), or set rigbench_home to a larger disk."
        )
    why = str(error)
    if not isinstance(error, OSError):
        why = f"this is a bug in rigbench:\n{traceback.format_exc()}"
    return Secrets(job["secrets"].values()).mask_text(why)


@contextlib.contextmanager
def contained(doing: str, job: Job, fail: Callable[[str], None]) -> Iterator[None]:
    """Hand whatever goes wrong in the block to `fail`, unless no later trial could be sound."""
    try:
        yield
    except Exception as error:
        if isinstance(error, RestoreError) or _is_disk_full(error):
            raise
        why = describe(error, job)
        fail(why if isinstance(error, RigbenchError) else f"could not {doing}: {why}")


def _is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
