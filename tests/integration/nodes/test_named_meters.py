"""Meters that the inventory names, in a job on several nodes."""

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]


def test_a_job_sums_its_nodes_and_waits_for_the_slowest_meter(nodes):
    for name, watts, refresh in (("a", 300, 0.1), ("b", 200, 1)):
        meter = {"type": "command", "command": f"echo {watts}", "refresh": refresh}
        nodes.variables[name] |= {"rigbench_meters": [meter], "rigbench_node_timeout": 1}
    nodes.write({"nodes": 2, "command": "sleep 5.2"})
    nodes.finish()
    [job] = nodes.trials()
    metrics = job["metrics"]
    assert metrics["node_energy_j"] == pytest.approx(500 * metrics["wall_s"], rel=0.02)
