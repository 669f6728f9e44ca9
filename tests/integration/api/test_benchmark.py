import csv
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from rigbench import benchmark, measure, metric, phase
from rigbench.api import Gauge
from rigbench.errors import InputError, RigbenchError
from tests.support.nvml import STEP_S, SimulatedNvml
from tests.support.rapl import SimulatedRapl


def written(name):
    (path,) = Path().glob(f"benchmark_{name}_*.json")
    return json.loads(path.read_text())


def test_a_call_returns_its_value_from_a_child_and_is_recorded(tmp_path, capfd):
    @benchmark
    def train(epochs: int, rate: float = 0.5, hub_token: str = "") -> tuple[int, float]:
        began = time.monotonic()
        with phase("train"):
            time.sleep(0.5)
        metric("samples", 100 * epochs)
        metric("loss", 0.25)
        print("training")
        return os.getpid(), time.monotonic() - began

    with SimulatedRapl(tmp_path / "sys") as rapl:
        pid, truth_s = train(3, hub_token="hf_secret")

    record = written("train")
    assert pid != os.getpid() and capfd.readouterr().out == "training\n"
    assert (record["status"], record["params"]) == ("ok", {"epochs": 3, "rate": 0.5})
    assert record["reported"] == {"samples": 300, "loss": 0.25}
    assert [each["name"] for each in record["phases"]] == ["train"]
    assert record["function"]["annotations"] == {
        "epochs": "int",
        "rate": "float",
        "hub_token": "str",
        "return": "tuple[int, float]",
    }
    inside = record["function"]["metrics"]
    assert truth_s <= inside["wall_s"] < record["metrics"]["wall_s"]
    assert 0 < record["function"]["start_s"] < record["metrics"]["wall_s"] - inside["wall_s"]
    assert inside["cpu_energy_j"] == pytest.approx(rapl.watts("cpu") * inside["wall_s"], rel=0.1)
    assert {device["kind"] for device in record["devices"]} == {"cpu", "dram"}


def test_an_exception_comes_back_with_its_type_and_the_childs_traceback():
    class Diverged(Exception):
        pass

    @benchmark
    def fail():
        raise Diverged("nan at step 7")

    with pytest.raises(Diverged, match="nan at step 7") as raised:
        fail()
    assert "in fail" in str(raised.value.__cause__)
    assert written("fail")["status"] == "failed"


class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def throw(error, *arguments):
    raise error(*arguments)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda: os.kill(os.getpid(), 9), RigbenchError, "did not return: .* SIGKILL"),
        (lambda: os._exit(0), RigbenchError, "did not return: .*os._exit"),
        (lambda: sys.exit(3), SystemExit, "3"),
        (lambda: [threading.Lock()], RigbenchError, "could not send back the return value"),
        (lambda: throw(Awkward, 1, 2), RigbenchError, "could not send back .*Awkward: 1 and 2"),
    ],
)
def test_other_endings_raise_and_are_recorded_as_failed(function, error, message):
    with pytest.raises(error, match=message):
        benchmark(function)()
    assert written("_lambda_")["status"] == "failed"


@pytest.mark.parametrize("function", [lambda: os.kill(os.getpid(), 9), lambda: os._exit(0)])
def test_a_call_that_was_cut_short_has_no_figures_of_its_own(function):
    with pytest.raises(RigbenchError):
        benchmark(function)()
    call = written("_lambda_")["function"]
    assert set(call["metrics"].values()) == {None}
    assert call["missing"] == dict.fromkeys(call["metrics"], "the function did not run to its end")
    assert call["missing_codes"] == dict.fromkeys(call["metrics"], "not_measured")


def test_an_unguarded_script_with_gpus_classes_and_recursion(tmp_path):
    nvml = SimulatedNvml(tmp_path / "nvml", watts=[250, 100])
    Path("helpers.py").write_text("FACTOR = 2")
    Path("main.py").write_text("""
import dataclasses, sys, time
import helpers
from rigbench import benchmark
print("top level")

@dataclasses.dataclass
class Score:
    value: int

@benchmark
def score(n):
    time.sleep(0.3)
    return Score(score(n - 1).value * helpers.FACTOR if n else int(sys.argv[1]))

print(score(2) == Score(20))
""")
    env = {**os.environ, **nvml.env, "CUDA_VISIBLE_DEVICES": "1"}
    output = subprocess.check_output([sys.executable, "main.py", "5"], env=env, text=True)
    assert output == "top level\nTrue\n"
    metrics = written("score")["metrics"]
    assert metrics["gpu_energy_j"] == pytest.approx(100 * metrics["wall_s"], abs=100 * STEP_S * 1.1)


def test_a_scripts_classes_can_be_pickled_in_the_child_and_stay_intact_in_the_parent():
    script = """
import multiprocessing, pickle
from rigbench import benchmark
RATE = 1
class Net:
    def rate(self): return RATE
def square(x): return x * x

@benchmark(writers=[])
def train():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return Net(), pickle.dumps(Net()), pool.map(square, [2, 3])

net, saved, squares = train()
RATE = 2
print(net.rate(), pickle.loads(saved).rate(), squares)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2 2 [4, 9]\n"


def test_monitors_and_writers_plug_in(capfd):
    results = []

    @benchmark(
        monitors=[Gauge("fan_rpm", lambda: 1200), Gauge("broken_w", lambda: 1 / 0), "top"],
        writers=["CSV", "console", lambda result: 1 / 0, results.append],
        output_dir="résultats/a b",
        interval=0.02,
    )
    def work():
        metric("note", "=1+1")
        return 42

    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        assert work() == 42
    (result,) = results
    assert result.metrics["fan_rpm"] == pytest.approx(1200)
    assert result.metrics["broken_w"] is None and "ZeroDivision" in result.missing["broken_w"]
    (table,) = Path("résultats/a b").glob("*.csv")
    rows = {(row["scope"], row["metric"]): row for row in csv.DictReader(table.open())}
    assert float(rows["total", "wall_s"]["value"]) == result.metrics["wall_s"]
    assert rows["total", "reported.note"]["value"] == "'=1+1"
    assert rows["total", "energy_j"]["value"] == "" and rows["total", "energy_j"]["missing"]
    timelines = {path.name for path in result.path.rglob("*.csv")}
    assert timelines == {"samples.csv", "fan_rpm.csv", "broken_w.csv", "top.csv"}
    assert "fan_rpm" in capfd.readouterr().err


async def coroutine():
    pass


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: benchmark(monitors="vmstat"), "choose from pcm, sysstat, top"),
        (lambda: benchmark(monitors=[Gauge]), "an object with start and stop"),
        (lambda: benchmark(writers="xml"), "json, csv, console or a function"),
        (lambda: benchmark(interval=0), "interval is a number of seconds"),
        (lambda: benchmark(["pcm"]), "options by name"),
        (lambda: benchmark(coroutine), "async or a generator"),
        (lambda: benchmark(lambda lock: 0)(threading.Lock()), "cannot be sent to a child"),
        (
            lambda: measure(output_dir=f"{__file__}/x", writers="json").__enter__(),
            "cannot make output_dir",
        ),
    ],
)
def test_mistakes_are_named_before_anything_runs(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
    assert not list(Path().iterdir())
