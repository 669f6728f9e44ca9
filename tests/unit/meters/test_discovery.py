import random

import pytest

from rigbench.meters.base import Machine
from rigbench.meters.discovery import discover, summed_parts
from tests.support.meters import constant_meter
from tests.support.sysfs_meters import SimulatedMeters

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
        ({"cpu": ("dram",), "module": ("cpu", "gpu")}, "module"),
    ],
)
def test_no_joule_is_counted_twice(further, summed):
    assert summed_parts(CHIPS | further) == summed.split()


def test_in_any_set_of_parts_each_chip_counts_at_most_once():
    chance = random.Random(18)
    for _ in range(2000):
        chips, covers = {chip: {chip} for chip in CHIPS}, {}
        for part in ("cpu", "dram", "gpu", "accelerator", "module", "tray", "node"):
            if chance.random() < 0.7:
                readable = [other for other in chips if other != part]
                covers[part] = chance.sample(readable, chance.randrange(3) * (part != "dram"))
                chips.setdefault(part, {part})
        for _ in covers:  # What is inside a part, at any depth.
            for part, inner in covers.items():
                chips[part] = chips[part].union(*map(chips.get, inner))
        summed = summed_parts(covers)
        counted = [chip for part in summed for chip in chips[part]]
        assert len(counted) == len(set(counted))
        assert "node" not in summed
        assert all(chips[part] & set(counted) for part in covers if part != "node")


@pytest.mark.parametrize("is_broken", [False, True])
def test_no_found_meter_stands_in_for_a_named_one(monkeypatch, tmp_path, is_broken):
    if is_broken:
        monkeypatch.setattr("rigbench.meters.sources.named.discover", lambda _: 1 / 0)
    named = [{"type": "command", "command": f"echo {watts}"} for watts in (500, 510)]
    found = discover(Machine(SimulatedMeters(tmp_path).cray().acpi().root, [], named))
    of_node = [(m.source, m.is_device_only) for m in found.meters if m.part == "node"]
    assert of_node == ([] if is_broken else [("a command", False), ("a command", True)])
    assert ("node" in found.missing) == is_broken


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
