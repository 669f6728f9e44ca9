"""The garbage collector's setting for commands that read whole runs."""

import gc


def collect_seldom() -> None:
    """Nearly every object lives to the end, so garbage collection only takes time."""
    gc.set_threshold(1_000_000)
