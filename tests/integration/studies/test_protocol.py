"""The timed loop that every harness shares, on a clock that only the steps advance."""

import argparse
import contextlib
import types

import pytest

from rigbench.spec.studies import find_spec

OPTIONS = argparse.Namespace(task="train", batch=8, steps=4, warmup_steps=2)


class SlowDevice:
    """Queues work as a GPU does: time passes only when someone waits for it."""

    def __init__(self):
        self.now = self.queued = 0.0
        self.costs = iter([100.0, 50.0, 0.5, 0.5, 0.5, 0.5])

    def step(self):
        self.queued += next(self.costs)

    def synchronise(self):
        self.now, self.queued = self.now + self.queued, 0.0


@pytest.fixture
def rig():
    path = find_spec("smoke").parent / "workloads" / "protocol.py"
    protocol = types.ModuleType("protocol")
    exec(path.read_text(), vars(protocol))
    rig = types.SimpleNamespace(protocol=protocol, device=SlowDevice(), metrics={}, phases=[])

    @contextlib.contextmanager
    def phase(name):
        opened = rig.device.now
        yield
        rig.phases.append((name, opened, rig.device.now))

    protocol.time = types.SimpleNamespace(perf_counter=lambda: rig.device.now)
    protocol.phase, protocol.metric = phase, rig.metrics.__setitem__
    return rig


def test_the_phase_leaves_warm_up_out_and_waits_for_the_last_step(rig):
    rig.protocol.time_steps(rig.device.step, rig.device.synchronise, OPTIONS, tokens_per_sample=10)
    assert rig.phases == [("train", 150.0, 152.0)]
    assert rig.metrics == {
        "samples": 32,
        "samples_per_second": 16.0,
        "seconds_per_batch": 0.5,
        "tokens": 320,
        "tokens_per_second": 160.0,
    }


def test_the_other_processes_work_but_report_nothing(rig):
    rig.protocol.time_steps(rig.device.step, rig.device.synchronise, OPTIONS, reporting=False)
    assert (rig.device.now, rig.phases, rig.metrics) == (152.0, [], {})


@pytest.mark.parametrize("first", [True, False])
def test_each_node_counts_its_own_share_and_the_first_gives_the_speed_of_all(rig, first):
    device, share = rig.device, {"node_batch": 2, "first_node": first}
    rig.protocol.time_steps(device.step, device.synchronise, OPTIONS, tokens_per_sample=10, **share)
    speeds = {"samples_per_second": 16.0, "seconds_per_batch": 0.5, "tokens_per_second": 160.0}
    assert rig.metrics == {"samples": 8, "tokens": 80, **(speeds if first else {})}
    assert rig.phases == [("train", 150.0, 152.0)]


@pytest.mark.parametrize("loss", ["nan", "inf"])
def test_a_model_that_diverged_fails(rig, loss):
    with pytest.raises(SystemExit, match="diverged"):
        rig.protocol.report(loss=float(loss))


def test_no_steps_is_refused(rig, capsys):
    arguments = ["--model=m", "--task=train", "--batch=1", "--steps=0", "--device=cpu"]
    with pytest.raises(SystemExit):
        rig.protocol.step_options(["m"]).parse_args(arguments)
    assert "--steps: must be at least 1" in capsys.readouterr().err


@pytest.mark.parametrize(("on_gpu", "steps"), [(False, 1), (True, 4)])
def test_a_gpu_takes_its_own_number_of_steps_and_reports_that_work(rig, on_gpu, steps):
    arguments = ["--model=m", "--task=train", "--batch=8", "--steps=1", "--gpu-steps=4"]
    options = rig.protocol.step_options(["m"]).parse_args([*arguments, "--device=auto"])
    rig.protocol.time_steps(rig.device.step, rig.device.synchronise, options, on_gpu=on_gpu)
    assert rig.phases == [("train", 150.0, 150.0 + 0.5 * steps)]
    assert (rig.metrics["samples"], rig.metrics["seconds_per_batch"]) == (8 * steps, 0.5)
