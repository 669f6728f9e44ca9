from ansible_collections.rigbench.lab.plugins.plugin_utils import package  # noqa: F401

from rigbench.ansible.action import BundleAction


class ActionModule(BundleAction):
    """For modules that must reach what Ansible's apt reaches, which has no rigbench_env."""

    with_proxies = False
