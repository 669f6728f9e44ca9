"""Puts rigbench's runtime on a module's import path, unpacking it first if it was just shipped.

This is the only code that reaches a host other than through the runtime.
"""

from __future__ import annotations

import atexit
import json
import os
import platform
import pwd
import shutil
import stat
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

OLDEST_PYTHON = (3, 9)


def runtime_module(argument_spec: dict[str, Any], **options: Any) -> AnsibleModule:
    """An AnsibleModule after which `import rigbench` works; `rigbench_home` is its cache."""
    options.setdefault("supports_check_mode", True)
    # The environment in `_runtime` may hold passwords. It is one string, so that Ansible hides
    # that string and not every short value in it wherever it recurs in a result.
    hidden = {"_runtime": {"type": "dict"}, "_environment": {"type": "str", "no_log": True}}
    module = AnsibleModule({**argument_spec, **hidden}, **options)
    runtime = module.params.pop("_runtime")
    if runtime is None:
        module.fail_json(
            msg="rigbench's action plugins are not on Ansible's path: see `rigbench env`"
        )
    if sys.version_info < OLDEST_PYTHON or sys.platform != "linux":
        module.fail_json(
            msg=f"rigbench measures on Linux with Python 3.9 or later; this is {sys.platform} with "
            f"{platform.python_version()}. ansible_python_interpreter chooses another Python."
        )
    os.environ.update(json.loads(module.params.pop("_environment") or "{}"))
    home = module.rigbench_home = _home(runtime)
    try:
        folder = _locate(module, runtime, home)
    except OSError as error:
        module.fail_json(
            msg=f"cannot install rigbench's runtime in {home}: {error.strerror}. "
            "Make room there, or set rigbench_home to another folder."
        )
    sys.dont_write_bytecode = module.check_mode
    sys.path.insert(0, str(folder))
    return module


def serve_runner_call() -> None:
    """The host's half of the modules that run plans. Their options are read on the controller."""
    module = runtime_module({"_call": {"type": "str", "no_log": True}}, no_log=True)
    from rigbench.errors import RigbenchError
    from rigbench.host.runner.control import serve

    try:
        answer = serve(json.loads(module.params["_call"]), module.rigbench_home)
    except RigbenchError as error:
        module.fail_json(msg=str(error))
    module.exit_json(answer=json.dumps(answer))


def _locate(module: AnsibleModule, runtime: dict[str, Any], home: Path) -> Path:
    target = {
        "python": "{}.{}".format(*sys.version_info),
        "machine": platform.machine(),
        "libc": _libc(),
    }
    folder = home / "runtimes" / "-".join([runtime["id"], *target.values()])
    if folder.is_dir():
        return folder
    if not runtime.get("archive"):
        module.exit_json(changed=False, rigbench_needs_runtime=target)
    if not module.check_mode:
        os.umask(0o022)
        folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(
        tempfile.mkdtemp(prefix=".new-", dir=None if module.check_mode else folder.parent)
    )
    atexit.register(shutil.rmtree, staging, ignore_errors=True)
    with zipfile.ZipFile(runtime["archive"]) as archive:
        archive.extractall(staging)
    if module.check_mode:
        return staging
    staging.chmod(0o755)
    try:
        staging.rename(folder)
    except OSError:
        if not folder.is_dir():  # Otherwise a host that shares this home was quicker.
            raise
    return folder


def _home(runtime: dict[str, Any]) -> Path:
    configured = runtime.get("home") or os.environ.get("RIGBENCH_HOME") or "~/.cache/rigbench"
    if configured.startswith("~/"):
        try:
            configured = pwd.getpwuid(os.geteuid()).pw_dir + configured[1:]  # sudo may keep $HOME.
        except KeyError:
            configured = os.path.expanduser(configured)
    home = Path(configured).absolute()
    # Root never runs code from a folder that another user can change.
    if os.geteuid() == 0 and (runtime.get("become") or not _only_root_writes(home)):
        return Path(runtime.get("root_home") or "/var/cache/rigbench")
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
