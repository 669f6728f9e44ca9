"""From a spec to a plan.

document reads the file into nodes, and spec outlines them. keys gives each key its shape, which
renders the key's templates in a scope and checks the result. cases expands the matrix, needs links
the cases, and planning makes what a host runs. loading calls these in order.
"""

from rigbench.spec.description import describe
from rigbench.spec.loading import Experiment, load, single_plan
from rigbench.spec.studies import find_spec

__all__ = ["Experiment", "describe", "find_spec", "load", "single_plan"]
