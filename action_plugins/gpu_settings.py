from rigbench.fleet.action import RuntimeAction


class ActionModule(RuntimeAction):
    """Ships the runtime that the module of this name needs."""
