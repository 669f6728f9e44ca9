"""Ansible settings for our commands. Whatever the user has configured comes first."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rigbench.errors import InputError
from rigbench.paths import collection_root, collections_path, project_root

FORKS = 200
_ROOT = project_root()
_BETTER_DEFAULTS = {
    "DEFAULT_FORKS": ("ANSIBLE_FORKS", str(FORKS)),
    "INVENTORY_ANY_UNPARSED_IS_FAILED": ("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true"),
    # ansible-runner turns this off unless it is told otherwise.
    "HOST_KEY_CHECKING": ("ANSIBLE_HOST_KEY_CHECKING", "true"),
}
_SEARCH_PATHS = {
    "COLLECTIONS_PATHS": ("ANSIBLE_COLLECTIONS_PATH", collections_path()),
    "DEFAULT_ROLES_PATH": ("ANSIBLE_ROLES_PATH", collection_root() / "roles"),
    "DEFAULT_MODULE_PATH": ("ANSIBLE_LIBRARY", _ROOT / "library"),
    "DEFAULT_MODULE_UTILS_PATH": ("ANSIBLE_MODULE_UTILS", _ROOT / "module_utils"),
    "DEFAULT_ACTION_PLUGIN_PATH": ("ANSIBLE_ACTION_PLUGINS", _ROOT / "action_plugins"),
    "DEFAULT_CALLBACK_PLUGIN_PATH": ("ANSIBLE_CALLBACK_PLUGINS", _ROOT / "callback_plugins"),
    "DEFAULT_LOOKUP_PLUGIN_PATH": ("ANSIBLE_LOOKUP_PLUGINS", _ROOT / "lookup_plugins"),
}


@dataclass
class AnsibleOptions:
    inventory: Sequence[str] = ()
    arguments: Sequence[str] = ()
    answers: Mapping[str, str] = field(default_factory=dict)  # By the pattern of a prompt.
    verbose: bool = False
    limit: str | None = None  # It is among the arguments too.


@functools.cache
def _configuration() -> Any:
    from ansible.config.manager import ConfigManager
    from ansible.errors import AnsibleError

    try:
        return ConfigManager()
    except AnsibleError as error:
        raise InputError(str(error)) from error


def _setting(name: str) -> tuple[Any, bool]:
    """The value, and whether the user chose it."""
    known = {"ANSIBLE_HOME": _configuration().get_config_value("ANSIBLE_HOME")}  # Defaults use it.
    found, origin = _configuration().get_config_value_and_origin(name, variables=known)
    return found, origin != "default"


def value(name: str) -> Any:
    return _setting(name)[0]


def better_defaults() -> dict[str, str]:
    chosen = {}
    for name, (variable, ours) in _BETTER_DEFAULTS.items():
        found, is_users = _setting(name)
        chosen[variable] = str(found) if is_users else ours
    return chosen


def forks() -> int:
    return int(better_defaults()["ANSIBLE_FORKS"])


def fallback_inventory() -> list[str]:
    """This machine, where Ansible would otherwise have no inventory at all."""
    sources, is_users = _setting("DEFAULT_HOST_LIST")
    if is_users or any(map(os.path.exists, sources)):
        return []
    return [str(_ROOT / "inventory" / "hosts.yml")]


def search_paths() -> dict[str, str]:
    """The environment in which any playbook finds our short names, after the user's own."""
    return {
        variable: os.pathsep.join(dict.fromkeys([*_setting(name)[0], str(folder)]))
        for name, (variable, folder) in _SEARCH_PATHS.items()
    }
