"""The CPU frequency governor and turbo: read, set and read back, and restored."""

from __future__ import annotations

import platform
from contextlib import suppress
from pathlib import Path

from rigbench.errors import InputError, RigbenchError
from rigbench.linux.sysfs import read_text, sysfs_root
from rigbench.model.records import AppliedTuning

ABSENT = "this host has no CPU frequency control (cpufreq), as is usual in a virtual machine"
SHORT_NAMES = {"pe": "performance", "po": "powersave"}
_GOVERNOR = "scaling_governor"
# In the order of restoring: a governor decides which values the other two accept.
_POLICY_FILES = (_GOVERNOR, "energy_performance_preference", "scaling_setspeed")
# The files that switch turbo, each with the text that means "on".
_TURBO_FILES = {"intel_pstate/no_turbo": "0", "cpufreq/boost": "1"}
_DRIVERS_WITH_OWN_GOVERNORS = ("intel_pstate", "amd-pstate-epp")
_MODULES = Path("/lib/modules")


def full_name(governor: str) -> str:
    name = governor.strip().lower()
    return SHORT_NAMES.get(name, name)


def policies() -> list[Path]:
    """The policies that have a CPU online; the files of the others cannot be read."""
    found = (_cpu_folder() / "cpufreq").glob("policy[0-9]*")
    online = [policy for policy in found if read_text(policy / _GOVERNOR)]
    return sorted(online, key=lambda policy: int(policy.name.removeprefix("policy")))


def snapshot() -> dict[str, str]:
    """What `restore` needs: the text of each file, by its path under the CPU folder."""
    files = [policy / name for policy in policies() for name in _POLICY_FILES]
    files += [_cpu_folder() / name for name in _TURBO_FILES]
    texts = {str(file.relative_to(_cpu_folder())): read_text(file) for file in files}
    return {name: text for name, text in texts.items() if text and text != "<unsupported>"}


def wanted_files(governor: str, turbo: bool | None = None) -> dict[str, str]:
    """What the files must hold for these settings, which are checked against what is on offer."""
    name = full_name(governor)
    wanted = {}
    for policy in policies():
        offered = _offered(policy)
        if name not in offered:
            driver = read_text(policy / "scaling_driver")
            raise InputError(
                f"{policy.name} (driver {driver}) offers the governors {', '.join(offered)}; "
                f"not {governor!r}"
            )
        wanted[f"cpufreq/{policy.name}/{_GOVERNOR}"] = name
    if not wanted:
        raise RigbenchError(f"cannot set the governor: {ABSENT}")
    if turbo is not None:
        switch = next((file for file in _TURBO_FILES if read_text(_cpu_folder() / file)), None)
        if switch is None:
            raise RigbenchError("this CPU driver has no turbo switch: set turbo in the firmware")
        on = _TURBO_FILES[switch]
        wanted[switch] = on if turbo else str(1 - int(on))
    return wanted


def apply(governor: str, turbo: bool | None = None) -> AppliedTuning:
    """Set every policy, or none: a failure halfway puts the earlier values back."""
    wanted = wanted_files(governor, turbo)
    before = snapshot()
    try:
        for name, text in wanted.items():
            _set(name, text)
    except RigbenchError:
        with suppress(RigbenchError):
            restore(before)
        raise
    first = policies()[0]
    return {
        "governor": read_text(first / _GOVERNOR),
        "scaling_driver": read_text(first / "scaling_driver"),
    }


def restore(saved: dict[str, str]) -> None:
    """Sets as many files as possible before it raises for the others."""
    problems = []
    # A snapshot kept as JSON may come back in another order.
    for name in sorted(saved, key=lambda name: not name.endswith(_GOVERNOR)):
        try:
            _set(name, saved[name])
        except RigbenchError as error:
            problems.append(str(error))
    if problems:
        raise RigbenchError("cannot restore the CPU settings: " + "; ".join(problems))


def _offered(policy: Path) -> list[str]:
    listed = (read_text(policy / "scaling_available_governors") or "").split()
    if read_text(policy / "scaling_driver") in _DRIVERS_WITH_OWN_GOVERNORS:
        return listed
    # Debian builds most governors as modules, which are unlisted until a write loads them.
    files = (_MODULES / platform.release()).glob("kernel/drivers/cpufreq/cpufreq_*.ko*")
    loadable = sorted(file.name.removeprefix("cpufreq_").split(".")[0] for file in files)
    return list(dict.fromkeys([*listed, *loadable]))


def _set(name: str, text: str) -> None:
    path = _cpu_folder() / name
    if read_text(path) == text:
        return
    try:
        path.write_text(text + "\n")
    except OSError as error:
        raise RigbenchError(
            f"cannot write {text} to {path}: {error.strerror}; "
            "this needs root (become), and a firmware that allows it"
        ) from error
    if (found := read_text(path)) != text:
        raise RigbenchError(
            f"{path} reads {found} after {text} was written: "
            "stop what else sets it, such as tuned, TLP or power-profiles-daemon"
        )


def _cpu_folder() -> Path:
    return sysfs_root() / "devices/system/cpu"
