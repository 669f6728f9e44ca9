import os
import sys
import time
from types import SimpleNamespace

import pytest

from rigbench import metric, phase, probe
from rigbench.measuring.bench import Bench
from rigbench.measuring.phases import MOST_REPEATS
from tests.support.rapl import SimulatedRapl
from tests.support.trials import MIB, Runner, python, rule


def phases(trial):
    return {each["name"]: each for each in trial["phases"]}


def test_outside_a_trial_they_do_nothing():
    class Tensor:
        def __float__(self):
            raise AssertionError("this would wait for the GPU")

    with phase("train"):
        assert metric("loss", Tensor()) is None


@pytest.mark.parametrize("name", ["", " ", "a\tb", "a\nb", "x" * 201])
def test_a_bad_name_fails_only_inside_a_trial(name, monkeypatch):
    with phase(name), phase("inner"), phase(None):
        metric(name, object())
    monkeypatch.setenv(probe.EVENTS_VARIABLE, os.devnull)
    with pytest.raises(ValueError, match="printable"), phase(name):
        pass
    with pytest.raises(ValueError, match="printable"):
        metric(name, 1)


@pytest.mark.timing
def test_phases_nest_and_time_what_the_workload_saw(run):
    source = """
        import time
        from rigbench import metric, phase
        with phase("train"):
            before = time.monotonic()
            with phase("step"):
                inside = time.monotonic()
                until = time.process_time() + 0.2
                while time.process_time() < until: pass
                metric("inner", time.monotonic() - inside)
                metric("samples", 30)
            metric("outer", time.monotonic() - before)
            metric("samples", 10)
            with phase("wait"):
                time.sleep(0.3)
        metric("device", "cpu  0\\n")
    """
    trial = run(python(source))
    train, step, wait = phases(trial).values()
    assert list(phases(trial)) == ["train", "train/step", "train/wait"]
    reported = trial["reported"]
    assert reported["inner"] <= step["metrics"]["wall_s"] <= reported["outer"]
    assert 0 < train["start_s"] <= step["start_s"] < wait["start_s"] < trial["metrics"]["wall_s"]
    assert step["metrics"]["cpu_s"] == pytest.approx(0.2, abs=0.05)
    assert wait["metrics"]["cpu_s"] < 0.05
    assert [each["reported"].get("samples") for each in (trial, train, step, wait)] == [
        40,
        40,
        30,
        None,
    ]
    assert "inner" not in train["reported"]
    assert reported["device"] == "cpu 0"


def test_an_exception_closes_its_phase_and_a_crash_is_flagged(run):
    source = """
        import contextlib, os
        from rigbench import phase
        with contextlib.suppress(KeyError), phase("a"): {}[0]
        with phase("b"): os._exit(0)
    """
    trial = run(python(source))
    assert list(phases(trial)) == ["a", "b"]
    assert trial["flag_details"]["phase_unfinished"] == "'b' was still open at the end"


def test_a_phase_that_ranks_share_counts_once_and_their_samples_add(run):
    source = """
        import os, subprocess, sys, threading
        from rigbench import metric, phase
        rank = "from rigbench import *\\nwith phase('train'): metric('samples', 5)"
        with phase("train"):
            subprocess.run([sys.executable, "-S", "-c", rank], check=True)
            worker = threading.Thread(target=metric, args=("samples", 2))
            worker.start(); worker.join()
    """
    (train,) = run(python(source))["phases"]
    assert train["reported"] == {"samples": 7}


def test_very_many_phases_keep_their_sum_in_bounded_records(sysfs, tmp_path):
    source = """
        import time
        from rigbench import metric, phase
        inside = outside = 0
        for _ in range(1500):
            a = time.monotonic()
            with phase("step"):
                b = time.monotonic(); time.sleep(0.0002); inside += time.monotonic() - b
                metric("tokens", 2)
            outside += time.monotonic() - a
            time.sleep(0.0002)
        print(inside, outside)
    """
    with SimulatedRapl(sysfs) as rapl, Bench() as bench:
        run = Runner(bench, tmp_path)
        steps = run(python(source))["phases"]
    inside, outside = map(float, run.text().split())
    assert len(steps) == MOST_REPEATS
    assert inside <= sum(step["metrics"]["wall_s"] for step in steps) <= outside
    assert sum(step["reported"]["tokens"] for step in steps) == 3000
    rest = steps[-1]["metrics"]
    assert rest["cpu_energy_j"] == pytest.approx(rapl.watts("cpu") * rest["wall_s"], rel=0.1)


def test_any_program_can_write_lines(run):
    lines = (
        r"\357\273\277BEGIN train\r\nbegin one epoch\nmetric samples 8\n"
        r"metric loss 0,25\nend train\nmetric device H100 PCIe"
    )
    trial = run(f"printf '{lines}' > \"$RIGBENCH_EVENTS\"")
    assert list(phases(trial)) == ["train", "train/one epoch"]
    assert trial["reported"] == {"samples": 8, "loss": 0.25, "device": "H100 PCIe"}
    assert not {"bad_event", "phase_unfinished"} & set(trial["flags"])


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("start train", "write `begin NAME`"),
        ("end train", "no such phase"),
        ("metric rate 1,234", "decimals or thousands"),
        ("metric a " + "1" * 5000, "at most 4096"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_line_is_flagged_and_not_guessed_at(run, line, hint):
    trial = run(f"echo '{line}' > \"$RIGBENCH_EVENTS\"")
    assert trial["reported"] == {}
    assert hint in trial["flag_details"]["bad_event"]


def test_a_report_never_overwrites_a_measurement_and_wins_over_a_log(run):
    source = """
        from rigbench import metric
        metric("wall_s", 1e9); metric("cpu_energy_j", 5); metric("loss", 1)
        print("loss=2 accuracy=0.5")
    """
    rules = {name: rule(name + r"=([\d.]+)") for name in ("loss", "accuracy", "absent")}
    trial = run(python(source), metrics=rules)
    assert trial["reported"] == {"wall_s": 1e9, "cpu_energy_j": 5, "loss": 1, "accuracy": 0.5}
    assert trial["metrics"]["wall_s"] < 1e9
    assert trial["metrics"]["cpu_energy_j"] is None
    assert "absent" in trial["missing"]


@pytest.mark.parametrize(
    ("values", "limits", "error"),
    [
        ("0.1 0.9", rule(least=0.9, most=0.9), None),
        ("0.9 0.5", rule(least=0.75), "accuracy is 0.5, below its minimum of 0.75"),
        ("2", rule(most=1), "accuracy is 2, above its maximum of 1"),
        ("0.9 nan", rule(least=0), "accuracy has a limit, but no value: the workload reported nan"),
        ("", rule(least=0), "accuracy has a limit, but no value: the workload did not report it"),
        ("high", rule(least=0), "accuracy has a limit, but is the text 'high'"),
    ],
)
def test_a_metric_outside_its_limits_fails_the_trial(run, values, limits, error):
    command = f'for v in {values}; do echo metric accuracy $v > "$RIGBENCH_EVENTS"; done'
    trial = run(command, metrics={"accuracy": limits})
    assert (trial["status"], trial["error"]) == ("failed" if error else "ok", error)


def test_an_installed_rigbench_is_not_shadowed_and_a_bare_folder_is_no_package(run):
    (run.folder / "rigbench").mkdir()
    show = "import rigbench; print(getattr(rigbench, 'MARK', None))"
    run(python(show + "; import rigbench.probe; rigbench.phase"))
    assert (run.text(), run.text("stderr.log")) == ("None\n", "")

    installed = run.folder / "site-packages/rigbench"
    installed.mkdir(parents=True)
    (installed / "__init__.py").write_text("from rigbench.inner import MARK")
    (installed / "inner.py").write_text("MARK = 'installed'")
    run(python(f"import sys; sys.path.append('site-packages'); {show}"))
    assert run.text() == "installed\n"


def test_the_workloads_own_pythonpath_holds(run):
    (run.folder / "lib").mkdir()
    (run.folder / "lib/mine.py").write_text("")
    assert run(python("import mine, rigbench"), env={"PYTHONPATH": "lib"})["status"] == "ok"


def test_import_rigbench_loads_nothing_else(run):
    source = (
        "import sys; before = set(sys.modules); from rigbench import metric, phase;"
        " print(*set(sys.modules) - before)"
    )
    run([sys.executable, "-c", source])
    assert not {"typing", "json", "psutil", "click", "rigbench.measuring"} & set(run.text().split())
    assert "rigbench.probe" in run.text()


@pytest.mark.parametrize(("initialized", "waited_for"), [(True, [1, 1]), (False, [])])
def test_cuda_is_awaited_at_both_edges_on_the_gpus_in_use(monkeypatch, initialized, waited_for):
    calls = []
    cuda = SimpleNamespace(
        is_initialized=lambda: initialized,
        device_count=lambda: 3,
        memory_reserved=lambda index: index == 1,
        synchronize=calls.append,
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setenv(probe.EVENTS_VARIABLE, os.devnull)
    with phase("train"):
        pass
    assert calls == waited_for


@pytest.mark.timing
def test_windows_nest_and_measure_this_process(run):
    outer, inner = run.bench.window(folder=run.folder), run.bench.window()
    outer.open()
    metric("samples", 1)
    inner.open()
    with phase("work"):
        held = b"x" * 60 * MIB
        until = time.thread_time() + 0.2
        while time.thread_time() < until:
            pass
        metric("samples", 2)
    small, large = inner.close(), outer.close("it broke")
    assert (small["reported"], large["reported"]) == ({"samples": 2}, {"samples": 3})
    assert list(phases(small)) == list(phases(large)) == ["work"]
    assert 0.19 < small["metrics"]["cpu_s"] < 0.5
    assert small["metrics"]["peak_memory_bytes"] > len(held)
    assert (small["status"], large["status"], large["error"]) == ("ok", "failed", "it broke")
    assert run.samples()
    assert not probe.listeners
