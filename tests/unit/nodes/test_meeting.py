import pytest

from rigbench.controller.groups import assign_members
from rigbench.controller.meeting import arrange
from rigbench.errors import InputError


def address_of(**variables):
    plans = {"a": {"cases": [{"members": ["a", "b"]}]}}
    hosts = {"a": variables, "b": {"ansible_host": "127.0.0.2"}}
    return arrange(plans, hosts)["a"]["nodes"]["a"]["address"]


@pytest.mark.parametrize(
    ("variables", "address"),
    [
        ({"ansible_host": "127.0.0.3"}, "127.0.0.3"),
        ({"ansible_ssh_host": "127.0.0.3"}, "127.0.0.3"),
        ({"ansible_connection": "local", "rigbench_address": ""}, "127.0.0.1"),
        ({"ansible_host": "127.0.0.3", "rigbench_address": " ::1 "}, "::1"),
        ({"rigbench_address": "gpu-1.ib.test"}, "gpu-1.ib.test"),
    ],
)
def test_a_nodes_address_is_the_inventorys(variables, address):
    assert address_of(**variables) == address


@pytest.mark.parametrize(
    "bad", ["0.0.0.0", "::", "127.0.0.1/8", "127.0.0.1:80", "a..b", "{{ eth0 }}", ["a", "b"]]
)
def test_what_is_not_one_address_is_refused_before_any_host_starts(bad):
    with pytest.raises(InputError, match="rigbench_address of a: expected one address"):
        address_of(rigbench_address=bad)


@pytest.mark.parametrize("no", [False, "false", "no"])
def test_only_a_login_node_is_left_out_of_jobs(no):
    hosts = {"login": {"rigbench_slurm": {}}, "a": {"rigbench_slurm": no}, "b": {}}
    plans = {host: {"cases": [{"nodes": 2, "selected": True}]} for host in hosts}
    assign_members(plans, hosts)
    members = [plan["cases"][0].get("members") for plan in plans.values()]
    assert members == [None, ["a", "b"], ["a", "b"]]
