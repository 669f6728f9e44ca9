"""Acting as the connecting user, in an agent that was started under become."""

from __future__ import annotations

import contextlib
import os
import pwd
from collections.abc import Iterator

from rigbench.runtimes.request import RunAs


def user_to_drop_to(name: str | None) -> RunAs | None:
    if name is None or os.geteuid() != 0:
        return None
    entry = pwd.getpwnam(name)
    if entry.pw_uid == 0:
        return None
    groups = tuple(os.getgrouplist(name, entry.pw_gid))
    return RunAs(name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir)


@contextlib.contextmanager
def acting_as(user: RunAs | None) -> Iterator[None]:
    """Touch files with the user's rights. Start no process inside: it could regain root."""
    if user is None or os.geteuid() != 0:
        yield
        return
    groups, group = os.getgroups(), os.getegid()
    try:
        os.setgroups(user.groups)
        os.setegid(user.gid)
        os.seteuid(user.uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)


def environment_of(user: RunAs | None) -> dict[str, str]:
    # On the local connection we have inherited the controller's private switches too.
    private = ("_RIGBENCH_", *(["SUDO_"] if user else []))
    return {name: value for name, value in os.environ.items() if not name.startswith(private)}
