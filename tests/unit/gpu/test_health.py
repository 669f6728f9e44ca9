import random
from types import SimpleNamespace

import pytest

from rigbench.gpu import health as module
from rigbench.gpu.health import Health, HealthQueries, Link, Repairs
from rigbench.model.reason import Reason, Unavailable

LOST = Reason("device_lost", "it is gone")


def judged(loads=0, **readings):
    """Each query gives its readings in turn, and then repeats the last."""
    queries = HealthQueries()

    def answer(turns):
        if isinstance(reading := turns.pop(0) if len(turns) > 1 else turns[0], Reason):
            raise Unavailable(reading)
        return reading

    for name, turns in readings.items():
        setattr(queries, name, lambda turns=turns: answer(turns))
    health = Health(0, queries)
    for _ in range(loads):
        health.note_load()
    health.finish()
    return health.values(), dict(health.flags())


def test_a_vendor_that_offers_nothing_neither_passes_nor_fails():
    values, flags = judged(loads=2)
    assert {value.code for value in values.values()} == {"unsupported"}
    assert flags == {}


def test_only_a_rise_in_uncorrected_errors_is_a_fault():
    dice = random.Random(18)
    for _ in range(200):
        before, after = ((dice.randrange(3), dice.randrange(3)) for _ in range(2))
        values, flags = judged(ecc_errors=[before, after])
        new = values["new_ecc_uncorrected_errors"]
        assert new == after[1] - before[1] if after[1] >= before[1] else "reset" in new.text
        assert ("gpu_ecc_error" in flags) == (after[1] > before[1])


@pytest.mark.parametrize(
    ("query", "readings", "advice"),
    [
        ("remapped_rows", [Repairs(600, 511, pending=False)], None),
        ("remapped_rows", [Repairs(512, 512, pending=False)], "replace it"),
        ("remapped_rows", [Repairs(1, 0, pending=True)], "reset it"),
        ("remapped_rows", [Repairs(1, 0, pending=True), LOST], "reset it"),
        ("remapped_rows", [Repairs(0, 0, pending=False), Repairs(2, 0, pending=False)], "2 faulty"),
        ("retired_pages", [Repairs(62, 3, pending=False)], None),
        ("retired_pages", [Repairs(63, 3, pending=False)], "replace it"),
    ],
)
def test_memory_that_was_taken_out_of_use(query, readings, advice):
    _, flags = judged(**{query: readings})
    assert advice in flags["gpu_row_remap"] if advice else flags == {}


@pytest.mark.parametrize(
    ("seen", "generation", "is_flagged"),
    [
        ([Link(16, 1), Link(16, 4), Link(16, 1)], 4, False),
        ([Link(16, 4)], 4, False),
        ([Link(16, 1)], "too_short", False),
        ([Link(16, 1), Link(16, 3)], 3, True),
        ([Link(16, 3), Link(16, 3), LOST], 3, True),
        ([Link(0, 0), Link(255, 4)], "impossible_reading", False),
        ([], "not_measured", False),
    ],
)
def test_a_link_is_judged_by_its_best_under_load(seen, generation, is_flagged):
    values, flags = judged(len(seen), pcie_link=seen, pcie_max_link=[Link(16, 4)])
    assert getattr(values["pcie_generation"], "code", values["pcie_generation"]) == generation
    assert ("gpu_pcie_degraded" in flags) == is_flagged


@pytest.mark.parametrize(
    ("link", "seconds", "normal"),
    [(Link(16, 3), 1, 8), (Link(16, 5), 60, 31), (Link(16, 5), 600, 308), (LOST, 1, 62)],
)
def test_the_replays_that_are_normal_grow_with_the_link_and_the_time(
    monkeypatch, link, seconds, normal
):
    for replays, expected in ((normal, []), (normal + 1, ["gpu_pcie_replays"])):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=iter((0, seconds)).__next__))
        assert list(judged(pcie_replays=[10, 10 + replays], pcie_max_link=[link])[1]) == expected
