from rigbench.fleet.action import RuntimeAction


class ActionModule(RuntimeAction):
    pass
