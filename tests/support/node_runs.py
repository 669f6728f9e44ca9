"""Stored trials of hosts with a meter of the whole machine, or of a module."""

from tests.support.runs import noisy, phase

CHIPS = {"cpu": 100.0, "gpu": 200.0}
TOO_SHORT = "the span is under 5 refresh periods of the node meter"


def meter(kind, source, metrics=None, **more):
    device = {"kind": kind, "id": kind, "column": kind, "source": source}
    return {**device, "metrics": metrics or {}, "missing": {}, **more}


def metered(wall, watts, beside, *, short=False, samples=None):
    """A trial's arguments. `beside` has the power of each part outside the total."""
    train = phase("train", 0.2 * wall, 0.8 * wall, watts, **{"samples": samples} if samples else {})
    train["metrics"] |= {f"{part}_energy_j": 0.8 * wall * w for part, w in beside.items()}
    if short:
        train["metrics"]["node_energy_j"] = None
        train["missing"] = {"node_energy_j": TOO_SHORT}
        train["missing_codes"] = {"node_energy_j": "too_short"}
    metrics = {f"{part}_energy_j": wall * w for part, w in beside.items()}
    return {"watts": watts, "metrics": metrics, "phases": [train]}


def on_node(run, wall=10, node_w=500, watts=CHIPS, source="IPMI", *, short=0, **common):
    """Five trials, of which the first `short` have a phase too short for the node's meter."""
    samples, beside = common.pop("samples", None), {"node": node_w} if node_w else {}
    common.setdefault("devices", [meter("node", source)] if node_w else [])
    for at, own in enumerate(noisy(wall, n=5, noise=0.001)):
        trial = metered(own, watts, beside, short=at < short, samples=samples)
        run.trial("w", own, repetition=at + 1, **trial, **common)
    return run


def on_module(run, covers=("cpu", "dram", "gpu"), **common):
    """A module of 400 W, in which the CPU draws 100 W and the GPU 200 W, on a node of 500 W."""
    devices = [meter("module", "ACPI", covers=list(covers)), meter("node", "IPMI")]
    devices += [meter("cpu", "ACPI"), meter("gpu", "NVML")]

    def each(wall):
        return metered(wall, {"module": 400.0}, {**CHIPS, "node": 500.0})

    run.series("w", noisy(10, n=5, noise=0.001), each=each, devices=devices, **common)
    return run
