import pytest

from rigbench.controller import groups, meeting
from rigbench.errors import InputError
from rigbench.spec.description import describe
from rigbench.spec.experiment import load


def test_an_axis_named_nodes_is_a_label_until_the_key_uses_it(cases):
    labels = cases("matrix: {nodes: [1, 2]}")
    jobs = cases('matrix: {nodes: [1, 2]}\nnodes: "{{ nodes }}"\nlaunch: Each')
    assert [case.get("nodes") for case in (*labels, *jobs)] == [None, None, 1, 2]
    assert [case["case"] for case in labels] == [case["case"] for case in jobs]
    assert not any("launch" in case for case in jobs)


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("nodes: 0", "nodes: "),
        ("nodes: 513", "512"),
        ("nodes: '{{ host.size }}'", "host"),
        ("launch: first", "add `nodes:`"),
        ("launch: last\nnodes: 2", "first"),
        ("nodes: 2\nserver: {command: serve}", "a server is measured on one host"),
        ("container: {network: none}\nnodes: 2\nimage: x", "could not reach each other"),
    ],
)
def test_what_cannot_be_a_job_is_refused_at_its_line(refusal, one_workload, lines, said):
    message = refusal(one_workload(lines))
    assert message.startswith("spec.yml:2") and said in message


def test_no_workload_can_need_a_job(refusal):
    workloads = "{name: a, command: x, nodes: 2}, {name: b, command: x, needs: a}"
    assert "needs: a runs on several nodes" in refusal(f"workloads: [{workloads}]")


@pytest.fixture
def arrange(write, one_workload):
    def arrange(hosts):
        experiment = load(write(one_workload("nodes: 2")))
        plans = {name: experiment.plan(hosts[name], name) for name in hosts}
        groups.assign_members(plans, hosts)
        return plans, meeting.arrange(plans, hosts)

    return arrange


def test_ranks_follow_the_inventory_and_login_nodes_are_left_to_slurm(arrange):
    plans, arranged = arrange(
        {
            "z": {
                "ansible_host": "127.0.0.5",
                "rigbench_address": "fd00::1",
                "rigbench_port": "7000",
            },
            "login": {"rigbench_slurm": {}},
            "a": {"ansible_connection": "local", "rigbench_node_timeout": "2m"},
        }
    )
    found = {
        host: (p["cases"][0].get("members"), p["cases"][0]["selected"]) for host, p in plans.items()
    }
    assert found == {"z": (["z", "a"], True), "login": (None, True), "a": (["z", "a"], False)}
    assert "(one job on a+z, which z leads)" in describe(plans["a"])
    assert arranged["a"]["nodes"]["z"] == {"address": "fd00::1", "port": 7000}
    assert (arranged["z"]["nodes"]["a"]["address"], arranged["a"]["timeout_s"]) == (
        "127.0.0.1",
        120,
    )


@pytest.mark.parametrize("name", ["rigbench_port", "rigbench_node_timeout"])
def test_a_wrong_inventory_variable_is_named(arrange, name):
    local = {"ansible_connection": "local"}
    with pytest.raises(InputError, match=f"{name} of b: "):
        arrange({"a": local, "b": {**local, name: "soon"}})
