from ansible_collections.rigbench.lab.plugins.plugin_utils import package  # noqa: F401

from rigbench.ansible.action import RuntimeAction


class ActionModule(RuntimeAction):
    """Ships the bundle for the modules that meta/runtime.yml sends here."""
