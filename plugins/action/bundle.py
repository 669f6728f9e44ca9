from ansible_collections.rigbench.lab.plugins.plugin_utils import package  # noqa: F401

from rigbench.ansible.action import BundleAction


class ActionModule(BundleAction):
    """Ships the bundle for the modules that meta/runtime.yml sends here."""
