"""Puts rigbench's bundle on a module's import path, unpacking it first if it was just shipped.

This is the only code that reaches a host other than through the bundle.
"""

from __future__ import annotations

import atexit
import errno
import json
import os
import platform
import pwd
import select
import shutil
import signal
import stat
import sys
import tempfile
import threading
import zipfile
from pathlib import Path
from typing import Any

from ansible.module_utils import basic
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.respawn import has_respawned, respawn_module

OLDEST_PYTHON = (3, 9)
_READ_AT_START = ("LD_", "PYTHON")  # Setting these changes nothing in a process that is running.
_PIPE_PATIENCE_S = 60


def bundle_module(argument_spec: dict[str, Any], **options: Any) -> AnsibleModule:
    """An AnsibleModule after which `import rigbench` works; `rigbench_home` is its cache."""
    options.setdefault("supports_check_mode", True)
    # `_environment` may hold passwords. It is one string, so that Ansible hides
    # that string and not every short value in it wherever it recurs in a result.
    hidden = {"_bundle": {"type": "dict"}, "_environment": {"type": "str", "no_log": True}}
    _take_piped_arguments()
    module = AnsibleModule({**argument_spec, **hidden}, **options)
    bundle = module.params.pop("_bundle")
    if bundle is None:
        module.fail_json(
            msg="rigbench's action plugins are not on Ansible's path: call the module by its "
            "name in rigbench.lab, or see `rigbench env`"
        )
    if sys.version_info < OLDEST_PYTHON or sys.platform != "linux":
        module.fail_json(
            msg=f"rigbench measures on Linux with Python 3.9 or later; this is {sys.platform} with "
            f"{platform.python_version()}. ansible_python_interpreter chooses another Python."
        )
    module.rigbench_environment = json.loads(module.params.pop("_environment") or "{}")
    module.rigbench_slurm = bundle.get("slurm")
    _enter_environment(module.rigbench_environment)
    home = module.rigbench_home = _home(bundle)
    if bundle.get("become"):
        os.umask(os.umask(0) | 0o022)  # Root never leaves what another user can change.
    variable = "rigbench_home" if home == _users_home(bundle) else "rigbench_root_home"
    nearest = next(part for part in (home, *home.parents) if os.path.exists(part))
    if not _runs_programs(nearest):
        module.fail_json(
            msg=f"{home} is on a disk that is mounted noexec, where rigbench's bundle cannot run. "
            f"Set {variable} to a folder on another disk."
        )
    try:
        folder = _locate(module, bundle, home, nearest)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        module.fail_json(
            msg=f"cannot install rigbench's bundle in {home}: {error.strerror}. "
            + (f"Make room there, or set {variable}" if is_full else f"Set {variable}")
            + " to another folder."
        )
    sys.dont_write_bytecode = module.check_mode
    sys.path.insert(0, str(folder))
    return module


def serve_request() -> None:
    """The host's half of the modules that run plans. Their options are read on the controller."""
    module = bundle_module({"_call": {"type": "str", "no_log": True}}, no_log=True)
    for number in (signal.SIGHUP, signal.SIGTERM):  # So that Ansible removes its temporary folder.
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    from rigbench.errors import RigbenchError

    try:
        from rigbench.agent.control import Request
        from rigbench.schedulers import serve

        request = Request(**json.loads(module.params["_call"]))
        reply = serve(
            request, module.rigbench_home, module.rigbench_slurm, module.rigbench_environment
        )
    except RigbenchError as error:
        module.fail_json(msg=str(error))
    except Exception as error:  # Under no_log, Ansible would say nothing of it.
        module.fail_json(msg=f"rigbench failed on the host: {type(error).__name__}: {error}")
    module.exit_json(answer=json.dumps(vars(reply)))


def _take_piped_arguments() -> None:
    """Those that may hold secrets are not in the module's file; `_pipe` says where they are."""
    given = json.loads(basic._ANSIBLE_ARGS)
    arguments = given["ANSIBLE_MODULE_ARGS"]
    if path := arguments.pop("_pipe", None):
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
            if not select.select([pipe], [], [], _PIPE_PATIENCE_S)[0]:
                sys.exit(f"nothing came through {path}; set rigbench_pipelining to true")
            os.set_blocking(pipe.fileno(), True)
            arguments.update(json.load(pipe))
        basic._ANSIBLE_ARGS = json.dumps(given).encode()


def _enter_environment(environment: dict[str, str]) -> None:
    """Set the variables, and restart Python if it or the loader reads them only at startup."""
    if has_respawned():
        del os.environ["PYTHONUTF8"]  # That was for us, not for workloads.
    os.environb.update({name.encode(): value.encode() for name, value in environment.items()})
    tempfile.tempdir = None
    is_stale = any(name.startswith(_READ_AT_START) for name in environment)
    if has_respawned() or (sys.getfilesystemencoding() == "utf-8" and not is_stale):
        return
    os.environ["PYTHONUTF8"] = "1"
    # Ansible writes the arguments to a pipe before anyone reads it, which a large plan would fill.
    arguments = json.dumps(json.loads(basic._ANSIBLE_ARGS)["ANSIBLE_MODULE_ARGS"]).encode()
    reading, writing = os.pipe()

    def write() -> None:
        with open(writing, "wb") as pipe:
            pipe.write(arguments)

    threading.Thread(target=write, daemon=True).start()
    stub = {"ANSIBLE_MODULE_ARGS": {"_pipe": f"/proc/{os.getpid()}/fd/{reading}"}}
    basic._ANSIBLE_ARGS = json.dumps(stub).encode()
    respawn_module(sys.executable)


def _runs_programs(folder: Path | str) -> bool:
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC


def _locate(module: AnsibleModule, bundle: dict[str, Any], home: Path, nearest: Path) -> Path:
    target = {
        "python": "{}.{}".format(*sys.version_info),
        "machine": platform.machine(),
        "libc": _libc(),
    }
    folder = home / "runtimes" / "-".join([bundle["id"], *target.values()])
    if folder.is_dir():
        return folder
    if not bundle.get("archive"):
        module.exit_json(changed=False, rigbench_needs_bundle=target)
    umask = os.umask(0o022)  # Under become, the user's workloads read what root unpacks.
    if not module.check_mode:
        parent = folder.parent
        parent.mkdir(parents=True, exist_ok=True)
    elif not os.access(nearest, os.W_OK):
        reason = errno.EROFS if os.statvfs(nearest).f_flag & os.ST_RDONLY else errno.EACCES
        raise OSError(reason, os.strerror(reason))
    else:
        parent = Path(tempfile.gettempdir()) if _runs_programs(tempfile.gettempdir()) else nearest
    staging = Path(tempfile.mkdtemp(prefix=".new-", dir=parent))
    atexit.register(shutil.rmtree, staging, ignore_errors=True)
    with zipfile.ZipFile(bundle["archive"]) as archive:
        archive.extractall(staging)
    os.umask(umask)
    if module.check_mode:
        return staging
    staging.chmod(0o755)
    try:
        staging.rename(folder)
    except OSError:
        if not folder.is_dir():  # Otherwise a host that shares this home was quicker.
            raise
    return folder


def _users_home(bundle: dict[str, Any]) -> Path:
    configured = bundle.get("home") or os.environ.get("RIGBENCH_HOME") or "~/.cache/rigbench"
    if configured.startswith("~/"):
        try:
            configured = pwd.getpwuid(os.geteuid()).pw_dir + configured[1:]  # sudo may keep $HOME.
        except KeyError:
            configured = os.path.expanduser(configured)
    return Path(configured).absolute()


def _home(bundle: dict[str, Any]) -> Path:
    home = _users_home(bundle)
    # Root never runs code from a folder that another user can change.
    if os.geteuid() == 0 and (bundle.get("become") or not _only_root_writes(home)):
        return Path(bundle.get("root_home") or "/var/cache/rigbench")
    return home


def _only_root_writes(folder: Path) -> bool:
    for part in (folder, *folder.parents):
        if part.exists():
            status = part.stat()
            shared = status.st_mode & stat.S_IWOTH and not status.st_mode & stat.S_ISVTX
            if status.st_uid != 0 or shared:
                return False
    return True


def _libc() -> str:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "musl").replace(" ", "")
    except (ValueError, OSError):
        return "musl"
