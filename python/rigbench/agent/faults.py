"""Tells a fault that costs one trial from one that ends the host's run."""

from __future__ import annotations

import contextlib
import errno
import traceback
from collections.abc import Callable, Iterable, Iterator

from rigbench.agent.undo import RestoreError
from rigbench.errors import RigbenchError
from rigbench.masking.redaction import Secrets


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextlib.contextmanager
def contained(doing: str, secrets: Iterable[str], fail: Callable[[str], None]) -> Iterator[None]:
    """Hand whatever goes wrong in the block to `fail`, unless no later trial could be sound."""
    try:
        yield
    except RestoreError:
        raise
    except RigbenchError as error:
        fail(str(error))
    except Exception as error:
        if is_disk_full(error):
            raise
        why = str(error)
        if not isinstance(error, OSError):
            why = f"this is a bug in rigbench:\n{traceback.format_exc()}"
        fail(f"could not {doing}: {Secrets(secrets).mask_text(why)}")
