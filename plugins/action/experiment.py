from ansible_collections.rigbench.lab.plugins.plugin_utils import package  # noqa: F401

from rigbench.ansible.experiment_action import ExperimentAction


class ActionModule(ExperimentAction):
    pass
