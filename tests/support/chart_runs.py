"""Stored runs whose charts are hard to draw."""

from itertools import product

from tests.support.load_trials import Server, load
from tests.support.runs import RunBuilder, noisy

HOSTILE = [
    "<script>alert(1)</script>",
    "'+alert(1)+\" a.b[0] \\",
    "__proto__",
    "datum.x $1 $& {{x}}",
    "Ideal",
]
WATTS = {"cpu": 60.0, "gpu": 200.0}


def swept(run, name="sweep", **common):
    """At 100 W it is beaten on both time and energy."""
    for limit, seconds in ((100, 24), (150, 14), (200, 12.4), (250, 12)):
        watts, params = {"cpu": 60, "gpu": limit}, {"gpu_power_limit": limit}
        run.series(name, noisy(seconds, 3, 0.01), watts=watts, params=params, **common)
    return run


def scaled(run, name="resnet", counts=(1, 2, 4), **common):
    for gpus in counts:
        run.series(name, noisy(20 / gpus**0.8, 3), params={"gpus": gpus}, **common)
    return run


def served(run, name="chat", server=None, **common):
    """At 64 users it misses its limit."""
    for users in (1, 8, 64):
        asked = load(users, slo={"ttft": 0.35})
        run.under_load(name, asked, server or Server(), n=3, params={"clients": users}, **common)
    return run


def hostile(folder):
    """Every chart, with names that would do harm as markup, an expression or a key."""
    run = RunBuilder(folder, experiment=HOSTILE[0])
    for name in HOSTILE:
        scaled(run, name, (1, 2))
    for way, size in product(("constructor", "if"), ("__proto__", "toString")):
        run.series("grid", [3, 4], params={"valueOf": way, "size": size})
    swept(run, f"{HOSTILE[1]} swept")
    return served(run, f"{HOSTILE[0]} served")


def awkward(folder):
    """Long names, hosts with the same curve, far-apart values, one trial, and no variation."""
    run = RunBuilder(folder, max_slowdown=0.1)
    for host in ("gpu-node-017.rack-4.example.org", "gpu-node-018.rack-4.example.org"):
        scaled(run, "resnet50-imagenet-mixed-precision-channels-last", (1, 2, 64), host=host)
    swept(run, host=host)
    run.series("x" * 200, [0.01, 9, 0.02], watts=WATTS, host=host)
    run.series("once", [5], watts={"cpu": 0.0}, host=host)
    run.series("constant", [5, 5], watts=WATTS, host=host)
    return run
