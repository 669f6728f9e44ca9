import pytest

from rigbench.meters.base import Machine
from rigbench.meters.discovery import discover, summed_parts
from tests.support.meters import constant_meter

CHIPS = {"cpu": (), "dram": (), "gpu": ()}


@pytest.mark.parametrize(
    ("further", "summed"),
    [
        ({}, "cpu dram gpu"),
        ({"fpga": ()}, "cpu dram gpu fpga"),
        ({"node": ()}, "cpu dram gpu"),
        ({"node": ("cpu", "dram", "gpu")}, "cpu dram gpu"),
        ({"module": ("cpu", "gpu")}, "dram module"),
        ({"module": ("cpu", "gpu"), "socket": ("cpu", "dram")}, "dram module"),
        ({"module": ("cpu", "gpu"), "tray": ("cpu", "gpu", "module")}, "dram tray"),
    ],
)
def test_no_joule_is_counted_twice(further, summed):
    assert summed_parts(CHIPS | further) == summed.split()


def test_a_part_is_measured_by_the_first_source_that_can_read_it(new_sources, tmp_path):
    new_sources(a=constant_meter("cpu", "1 / 0"), b=constant_meter("cpu", 20))
    new_sources(c=constant_meter("cpu", 30))
    found = discover(Machine(tmp_path, []))
    assert [meter.read_watts() for meter in found.meters] == [20]
    assert (list(found.missing), found.failed) == (["dram"], {})


@pytest.mark.parametrize(
    ("watts", "code"), [("open('/no/such/file')", "unreadable"), (0, "impossible_reading")]
)
def test_a_meter_that_cannot_be_read_is_missing(new_sources, tmp_path, watts, code):
    new_sources(card=constant_meter("fpga", watts))
    found = discover(Machine(tmp_path, []))
    assert (found.meters, found.missing["fpga"].code) == ([], code)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import no_such_library", "No module named 'no_such_library'"),
        ("def discover(host:", "SyntaxError"),
        ("", "no attribute 'discover'"),
        (constant_meter("fpga", 5) + "    raise KeyError('second card')", "second card"),
        (constant_meter("fpga", 5, refresh_s=0), "refresh_s above 0"),
    ],
)
def test_a_source_that_raises_costs_only_its_own_meters(new_sources, tmp_path, source, said):
    new_sources(broken=source, sound=constant_meter("node", 500))
    found = discover(Machine(tmp_path, []))
    assert [meter.part for meter in found.meters] == ["node"]
    assert said in found.failed["meter_broken"].text
