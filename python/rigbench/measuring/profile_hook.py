"""Installed as `sitecustomize` for a profiled run, so that each Python it starts profiles itself.

It runs in the workload's interpreter: any Python 3, and the standard library only.
"""

import atexit
import cProfile
import os
import sys


def _run_displaced_sitecustomize(here: str) -> None:
    """Python imports only the first module of this name, and the workload may need its own."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours


def _profile_until_exit(folder: str) -> None:
    profiler = cProfile.Profile()
    pid = os.getpid()

    def save() -> None:
        profiler.disable()
        if os.getpid() == pid:  # A fork holds a copy of its parent's figures.
            path = os.path.join(folder, os.urandom(8).hex())
            profiler.dump_stats(path)
            os.chmod(path, 0o644)
            os.rename(path, path + ".pstats")

    atexit.register(save)
    profiler.enable()


if __name__ == "sitecustomize":
    _here = os.path.dirname(os.path.abspath(__file__))
    _run_displaced_sitecustomize(_here)
    _profile_until_exit(os.path.join(_here, "dumps"))
