import contextlib

import pytest

from tests.support.nodes import Nodes
from tests.support.rapl import SimulatedRapl, server


@pytest.fixture
def make_nodes(tmp_path):
    with contextlib.ExitStack() as stack:

        def make(names="ab", watts=(), folder="lab"):
            """`watts` are each host's CPU's; its DRAM draws 10."""
            nodes = Nodes(tmp_path / folder, names)
            nodes.rapl = {}
            for name, cpu_w in zip(names, watts):
                rapl = SimulatedRapl(tmp_path / f"sys-{name}", server(1, cpu_w))
                nodes.rapl[name] = stack.enter_context(rapl)
                nodes.env[name].update(rapl.env)
            return stack.enter_context(contextlib.closing(nodes))

        yield make


@pytest.fixture
def nodes(make_nodes):
    return make_nodes()
