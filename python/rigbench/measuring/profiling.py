"""Running a workload under cProfile, whatever command starts its Python."""

from __future__ import annotations

import os
import pstats
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rigbench.errors import RigbenchError
from rigbench.model.records import Profile, ProfiledCall, ProfiledFunction
from rigbench.runtimes.request import RunAs
from rigbench.runtimes.scratch import Scratch
from rigbench.store import layout

# Kept in the record, by own time and again by total time; profile.pstats holds them all.
_HOTTEST = 25


class Profiler:
    """A container needs `folder` mounted at the same path."""

    def __init__(self, user: RunAs | None = None) -> None:
        # The inner folders are open to any user of an image; the outer one keeps others out.
        self._scratch = Scratch("rigbench-profile-", user)
        self.folder = self._scratch.path / "hook"
        self._dumps = self.folder / "dumps"
        self._dumps.mkdir(parents=True)
        hook = self.folder / "sitecustomize.py"
        hook.write_bytes(Path(__file__).with_name("profile_hook.py").read_bytes())
        for path, mode in ((self.folder, 0o755), (hook, 0o644), (self._dumps, 0o777)):
            path.chmod(mode)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        search_path = filter(None, [str(self.folder), env.get("PYTHONPATH")])
        return {**env, "PYTHONPATH": os.pathsep.join(search_path)}

    def finish(self, trial_folder: Path) -> Profile:
        """Merge the profiles of all the workload's Python processes into the trial's folder."""
        dumps = sorted(map(str, self._dumps.glob("*.pstats")))
        if not dumps:
            raise RigbenchError(
                "no Python process of the workload left a profile: it must start Python 3 "
                "without -I, -E or -S, keep PYTHONPATH, and not end by a signal or os._exit"
            )
        try:
            merged = pstats.Stats(*dumps)
        except (EOFError, TypeError, ValueError) as error:
            raise RigbenchError(f"the workload's profile cannot be read: {error}") from error
        merged.dump_stats(trial_folder / layout.PROFILE)
        return _hottest(merged.stats)  # type: ignore[attr-defined]

    def close(self) -> None:
        self._scratch.close()


def _hottest(stats: Mapping[tuple[str, int, str], Any]) -> Profile:
    """Each value is (primitive calls, calls, own time, total time, callers)."""
    by_own = sorted(stats, key=lambda key: -stats[key][2])
    # The import system's own frames would crowd out the workload's.
    written = (key for key in stats if not key[0].startswith("<frozen "))
    by_total = sorted(written, key=lambda key: -stats[key][3])
    chosen = {*by_own[:_HOTTEST], *by_total[:_HOTTEST]}
    position = {key: index for index, key in enumerate(key for key in by_own if key in chosen)}
    functions: list[ProfiledFunction] = []
    calls: list[ProfiledCall] = []
    for key, index in position.items():
        file, line, name = key
        _, count, own_s, total_s, callers = stats[key]
        location = "built-in" if file == "~" else f"{_short(file)}:{line}"
        functions.append(
            {"name": name, "location": location, "calls": count, "own_s": own_s, "total_s": total_s}
        )
        calls += [
            {"caller": position[caller], "callee": index, "calls": edge[0], "total_s": edge[3]}
            for caller, edge in callers.items()
            if caller in position
        ]
    return {"functions": functions, "calls": calls}


def _short(file: str) -> str:
    """A library's file from its package down; any other by its name alone."""
    _, found, within = file.rpartition("-packages/")
    return within if found else os.path.basename(file)
