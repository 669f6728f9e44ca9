from ansible_collections.rigbench.lab.plugins.plugin_utils import package  # noqa: F401

from rigbench.ansible.measure_action import MeasureAction


class ActionModule(MeasureAction):
    pass
