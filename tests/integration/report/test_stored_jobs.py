"""What real agents store of a job, as the report reads it."""

from contextlib import closing

import rigbench
from rigbench.report.writing import write_all
from tests.support.nodes import Nodes


def test_the_report_finds_the_jobs_the_nodes_and_the_host_that_was_left_over(tmp_path):
    scaled = {"matrix": {"n": [1, 2]}, "nodes": "{{ n }}", "command": "true"}
    hung = {"nodes": 2, "timeout": 0.5, "command": "echo at $RIGBENCH_NODE_RANK >&2; "}
    hung["command"] += "sleep $((60 * RIGBENCH_NODE_RANK))"
    with closing(Nodes(tmp_path, "bac")) as nodes:
        nodes.write(scaled, hung)
        nodes.finish("failed")

    summary = " ".join(write_all(nodes.run.path).split())
    results = rigbench.load(nodes.run.path)

    assert "5 trials (4 ok) of 3 cases on 3 hosts" in summary and "no trial" not in summary
    assert "w0 n=2 and w1 on c: too few hosts are left" in summary
    assert "nodes/1/stderr.log: | at 1" in summary
    [job] = (one for one in results.summary if one["by_node"])
    assert [(node["node"], node["ranks"]) for node in job["by_node"]] == [("b", [0]), ("a", [1])]
    assert {base["host"] for base in job["scaling"]["against"]} == {"a", "b"}
    assert (len(results.trials), results.damaged) == (9, [])
