"""A job's phases, on made-up nodes whose energy at any moment is known."""

import random

import pytest
from pytest import approx

from rigbench.nodes.phases import Node, job_phases
from rigbench.nodes.totals import measured
from rigbench.store.trials import unmeasured

WINDOW_S = 20


def node(folder, watts, spans, parts=("cpu",), **more):
    """`watts` are those of each half second. Some samples are missed, as by a stalled counter."""

    def joules(start, end):
        slots = ((max(start, at / 2), min(end, at / 2 + 0.5), w) for at, w in enumerate(watts))
        return sum((b - a) * w for a, b, w in slots if b > a)

    def metrics(start, end):
        energies = dict.fromkeys(("cpu_energy_j", "energy_j"), joules(start, end))
        return {"wall_s": end - start, "cpu_s": 1.0, **energies}

    folder.mkdir()
    rows = (f"{at / 4},{watts[(at - 1) // 2] if at % 6 != 1 else ''}\n" for at in range(1, 81))
    (folder / "samples.csv").write_text("time_s,cpu_power_w\n" + "".join(rows))
    phases = [
        {"name": "p", "start_s": a, "metrics": metrics(a, b), "reported": {"samples": 5.0}}
        | {"missing": {}, **more}
        for a, b in spans
    ]
    measurement = {**unmeasured("ok", None), "metrics": metrics(0, WINDOW_S), "phases": phases}
    measurement |= {"energy_parts": list(parts), "devices": [{"kind": "cpu", "column": "cpu"}]}
    made = Node(measurement, folder)
    made.joules = joules
    return made


@pytest.mark.parametrize("seed", range(20))
def test_a_phase_has_every_nodes_energy_and_no_moment_twice(tmp_path, seed):
    chance, nodes, inside = random.Random(seed), {}, set()
    for rank in range(chance.randint(2, 4)):
        edges = sorted(chance.sample(range(WINDOW_S * 10), 2 * chance.randint(rank == 0, 3)))
        inside |= {tenth for a, b in zip(edges[::2], edges[1::2]) for tenth in range(a, b)}
        spans = [(a / 10, b / 10) for a, b in zip(edges[::2], edges[1::2])]
        watts = [float(chance.randint(50, 400)) for _ in range(2 * WINDOW_S)]
        nodes[str(rank)] = node(tmp_path / str(rank), watts, spans)
    phases, _ = job_phases(nodes, 0.01, {})
    truth_j = sum(one.joules(at / 10, at / 10 + 0.1) for one in nodes.values() for at in inside)
    assert sum(phase["metrics"]["wall_s"] for phase in phases) == approx(len(inside) / 10)
    assert sum(phase["metrics"]["energy_j"] for phase in phases) == approx(truth_j)
    marked = sum(len(one.measurement["phases"]) for one in nodes.values())
    assert sum(phase["reported"]["samples"] for phase in phases) == 5 * marked


@pytest.mark.parametrize(
    ("interval_s", "a", "b", "short"),
    [
        (0.1, [(1, 3)], [], []),
        (0.5, [(1, 3)], [], ["p"]),
        (0.1, [(at, at + 0.2) for at in range(10)], [], ["p"]),
        (5, [(1, 3)], [(1, 1.5)], ["p"]),
        (5, [(1, 3)], [(1.01, 2.99)], []),
    ],
)
def test_a_phase_that_rests_on_few_samples_is_called_short(tmp_path, interval_s, a, b, short):
    nodes = {n: node(tmp_path / n, [100.0] * 40, spans) for n, spans in (("a", a), ("b", b))}
    phases, found = job_phases(nodes, interval_s, {})
    assert (sum(phase["metrics"]["energy_j"] for phase in phases), found) == (approx(400), short)


@pytest.mark.parametrize(
    ("interval_s", "of_a", "why"),
    [
        (5, {}, "on b: it did not mark the phase"),
        (0.1, {"in_pieces": True}, "the phase was paused"),
        (0.1, {"parts": ("cpu", "gpu")}, "different parts: cpu, gpu on a, and cpu on b"),
    ],
)
def test_energy_that_cannot_be_placed_or_added_is_null(tmp_path, interval_s, of_a, why):
    watts = [100.0] * 40
    nodes = {
        "a": node(tmp_path / "a", watts, [(1, 3)], **of_a),
        "b": node(tmp_path / "b", watts, []),
    }
    [phase], short = job_phases(nodes, interval_s, {})
    assert not short
    assert phase["metrics"]["energy_j"] is None and why in phase["missing"]["energy_j"]
    whole = measured({name: one.measurement for name, one in nodes.items()})["energy_j"]
    assert why in whole.text if "parts" in of_a else whole == 4000


def with_node_meter(made, source="IPMI", **metrics):
    """It reads 100 W, as the CPU's meter must."""
    for record in (made.measurement, *made.measurement["phases"]):
        record["metrics"]["node_energy_j"] = record["metrics"]["energy_j"]
    device = {"kind": "node", "column": "node", "source": source, "metrics": metrics}
    rows = "".join(f"{at / 4},100,100\n" for at in range(1, 81))
    (made.folder / "samples.csv").write_text("time_s,cpu_power_w,node_power_w\n" + rows)
    made.measurement["devices"].append(device)
    return made


@pytest.mark.parametrize(
    ("source", "why"),
    [("IPMI", None), (None, "no node meter on b"), ("ACPI", "IPMI on a, and node by ACPI on b")],
)
def test_node_energy_is_summed_only_if_every_node_has_it_from_one_source(tmp_path, source, why):
    a, b = (node(tmp_path / name, [100.0] * 40, [(2, 12)]) for name in "ab")
    nodes = {"a": with_node_meter(a), "b": with_node_meter(b, source) if source else b}
    whole = measured({name: one.measurement for name, one in nodes.items()})
    [phase], _ = job_phases(nodes, 0.1, {})
    assert (whole["energy_j"], phase["metrics"]["energy_j"]) == approx((4000, 2000))
    if why:
        assert why in str(whole["node_energy_j"]) and why in phase["missing"]["node_energy_j"]
    else:
        assert (whole["node_energy_j"], phase["metrics"]["node_energy_j"]) == approx((4000, 2000))


@pytest.mark.parametrize(
    ("period_s", "of_b", "joules"),
    [(1.0, [], None), (None, [], None), (0.1, [], 2000), (1.0, [(2.05, 12)], 2000)],
)
def test_a_slow_meters_samples_place_only_a_long_phase(tmp_path, period_s, of_b, joules):
    nodes = {
        name: with_node_meter(node(tmp_path / name, [100.0] * 40, spans), refresh_period_s=period_s)
        for name, spans in (("a", [(2, 12)]), ("b", of_b))
    }
    [phase], _ = job_phases(nodes, 0.1, {})
    assert phase["metrics"]["node_energy_j"] == approx(joules)
    assert joules or phase["missing_codes"]["node_energy_j"] == "too_short"
