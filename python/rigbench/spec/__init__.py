"""From a spec to a plan.

yaml_file reads the file into nodes, and outline finds the workloads in them. model declares each
key, and fields renders a key's templates and checks the result. matrix expands the cases, needs
links them, and experiment calls these in order.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rigbench.spec.description import describe
from rigbench.spec.studies import find_spec

if TYPE_CHECKING:
    from rigbench.spec.experiment import Experiment, load, single_plan

__all__ = ["Experiment", "describe", "find_spec", "load", "single_plan"]


def __getattr__(name: str) -> object:
    """Imports pydantic only on use: `rigbench measure` needs `units`, and must start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'rigbench.spec' has no attribute {name!r}")
    return getattr(import_module("rigbench.spec.experiment"), name)
