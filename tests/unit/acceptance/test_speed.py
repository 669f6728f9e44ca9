"""Which hosts are too slow, by which figures, and what is said where that cannot be told."""

import math
import random

import pytest

from rigbench.analysis.acceptance.noise import noise_of
from tests.support.fleet import Fleet, Verdicts, facts
from tests.support.load_trials import Server
from tests.support.runs import phase


@pytest.mark.parametrize("others", ["abcdefg", "abc", "ab", "a"])
def test_the_one_host_that_is_6_percent_slow_is_rejected(fleet, others):
    found = Verdicts(fleet.add(*others).add("z", speed=0.94))
    assert found.unsound == {"z": "slow"}
    assert found.having("accepted") == list(others)
    assert Verdicts(fleet, "--within", "7,5%").unsound == {}


def test_one_slow_gpu_is_named_with_its_figures(fleet):
    found = Verdicts(fleet.add("a", "b", gpus=8).add("c", gpus=8, slow={5: 0.9}))
    (reason,) = found.hosts["c"]["reasons"]
    assert (reason["gpus"], reason["case"]) == ([5], "matmul")
    assert "c: matmul: tflops of GPU 5 (GPU-c-5) is 5" in found.text
    worst = max(found.hosts["c"]["figures"], key=lambda one: one["worse_percent"])
    assert (worst["metric"], worst["gpu_uuid"]) == ("gpu5/reported.tflops", "GPU-c-5")
    assert (worst["value"], worst["reference"]) == pytest.approx((540, 600), rel=0.01)
    assert worst["worse_percent"] == pytest.approx(100 - 100 * worst["value"] / worst["reference"])


def test_a_gpu_has_the_hosts_number_and_not_the_workloads(fleet):
    fleet.add("a", "b")
    fleet.host("c", **facts("c"))
    backwards = [{"kind": "gpu", "id": f"GPU-c-{at}"} for at in (3, 2, 1, 0)]
    for at in (1, 2, 3):
        fleet.matmul("c", {0: 0.8, 1: 1, 2: 1, 3: 1}, repetition=at, devices=backwards)
    assert Verdicts(fleet).hosts["c"]["reasons"][0]["gpus"] == [3]


def test_a_slot_that_is_slower_in_every_host_is_no_fault(fleet):
    assert Verdicts(fleet.add(*"abc", slow={2: 0.5})).unsound == {}


def test_a_figure_exactly_at_the_limit_is_within_it(tmp_path):
    fleet = Fleet(tmp_path / "run", noise=0).timed({"a": 10, "b": 10, "c": 10.5, "d": 10.51})
    assert Verdicts(fleet).unsound == {"d": "slow"}


def test_a_fast_host_rejects_nobody_but_is_pointed_out(fleet):
    found = Verdicts(fleet.add("a", "b").add("c", speed=1.2))
    assert (found.unsound, found.codes("warnings")) == ({}, {"c": "ahead"})


def test_a_lone_host_is_not_called_sound(fleet):
    found = Verdicts(fleet.timed({"a": 10}))
    assert found.unsound == {"a": "no_peers?"}
    assert "the speed of job was not judged" in found.text


def test_a_lone_hosts_gpus_are_compared_with_each_other(fleet, golden):
    assert "only compared with each other" in Verdicts(golden.add("a")).text
    assert Verdicts(golden).having("inconclusive") == ["a"]
    assert Verdicts(fleet.add("a", slow={1: 0.9})).hosts["a"]["reasons"][0]["gpus"] == [1]


def test_two_hosts_are_told_how_little_that_shows(fleet):
    found = Verdicts(fleet.add("a", "b"))
    assert found.codes("not_judged") == {"a": "one_peer", "b": "one_peer"}


def test_a_baseline_shows_that_all_are_slow_whatever_its_hosts_are_called(fleet, golden):
    fleet.add("a", "b", "c", speed=0.9).add("d")
    golden.add("old1", "old2").add("other", gpu="A100", speed=0.3)
    found = Verdicts(fleet, "--baseline", golden)
    assert found.unsound == dict.fromkeys("abc", "slow")
    assert "the baseline's 2 hosts" in found.text


def test_a_baseline_of_other_hardware_accepts_nobody(fleet, golden):
    fleet.add("a", "b", "c").add("d", speed=0.9)
    found = Verdicts(fleet, "--baseline", golden.add("old", gpu="A100", speed=0.3))
    assert found.unsound == {**dict.fromkeys("abc", "no_baseline?"), "d": "slow"}


def test_a_baseline_of_other_code_is_warned_of(fleet, golden):
    golden.record["files"] = {"train.py": "abc"}
    assert "other files" in Verdicts(fleet.add("a"), "--baseline", golden.add("old")).text


def test_the_work_is_timed_and_not_the_start_up(fleet):
    work = {"a": 5, "b": 5, "c": 5, "d": 5.4}
    fleet.timed(
        {"a": 10, "b": 20, "c": 10, "d": 10},
        each=lambda host, _: {"phases": [phase("train", 1, work[host])]},
    )
    found = Verdicts(fleet)
    assert found.unsound == {"d": "slow"}
    assert "wall time in the train phase is 5.4 s, 8.0% worse" in found.text


def test_unequal_work_is_judged_by_its_rate(fleet):
    samples = {"a": 100, "b": 100, "c": 200, "d": 90}
    walls = {"a": 10, "b": 10, "c": 20, "d": 10}
    fleet.timed(walls, each=lambda host, _: {"reported": {"samples": samples[host]}})
    assert Verdicts(fleet).unsound == {"d": "slow"}


@pytest.mark.parametrize(
    ("name", "stated", "worse", "rejects"),
    [
        ("samples_per_second", None, 0.9, True),
        ("bus_bandwidth_gb_s", None, 0.9, True),
        ("score", (None, "higher"), 0.9, True),
        ("step", ("ms", "lower"), 1.1, True),
        ("latency", None, 1.1, True),
        ("elapsed", (None, "lower"), 1.1, True),
        ("tflops", (None, None), 0.9, True),
        ("copy_gbps", (None, None), 0.9, True),
        ("triad", ("MB/s", None), 0.9, True),
        ("double_precision_gflops", (None, "higher"), 0.9, True),
        ("memory_bytes_per_second", None, 0.9, True),
        ("gflops_per_watt", (None, "higher"), 0.5, False),
        ("gflops", None, 0.5, False),
        ("accuracy", (None, "higher"), 0.5, False),
        ("tokens_per_joule", (None, "higher"), 0.5, False),
        ("loss", (None, "lower"), 2, False),
        ("gpu_bytes", ("bytes", "lower"), 2, False),
        ("power_w", ("W", "lower"), 2, False),
    ],
)
def test_only_speeds_reject(fleet, name, stated, worse, rejects):
    def said(host, _):
        odd = host == "c"
        return {"reported": {name: worse if odd else 1}, "watts": {"cpu": 300 if odd else 100}}

    fleet.timed(dict.fromkeys("abc", 10), each=said)
    fleet.state("job", **({name: stated} if stated else {}))
    assert Verdicts(fleet).unsound == ({"c": "slow"} if rejects else {})


def test_a_metric_with_no_direction_is_said_to_be_unjudged(fleet):
    fleet.timed(dict.fromkeys("abc", 10), reported={"score": 7})
    fleet.state("job", score=(None, None))
    assert "Every host: job: its time was judged, and not score" in Verdicts(fleet).text


def test_a_reported_rate_decides_in_place_of_the_time(fleet):
    fleet.timed({"a": 10, "b": 10, "c": 15}, reported={"tokens_per_second": 7})
    assert Verdicts(fleet).unsound == {}


def test_a_server_is_judged_by_what_it_serves(fleet):
    for host in "abc":
        fleet.under_load("chat", server=Server(noise=0.003), n=3, host=host)
    fleet.under_load("chat", server=Server(slowness=1.1, noise=0.003), n=3, host="d")
    fleet.under_load("chat", server=Server(failing=0.04, noise=0.003), n=3, host="e")
    found = Verdicts(fleet)
    assert found.codes("reasons") == {"d": "slow", "e": "failed_requests"}
    assert [one["metric"] for one in found.hosts["d"]["figures"]] == ["tokens_per_second"]


def test_one_slow_trial_is_shown_and_two_are_a_doubt(tmp_path):
    fleet, slow = Fleet(tmp_path / "run", repetitions=5), {"speed": 0.7}
    found = Verdicts(fleet.add("a").add("b", each={2: slow}).add("c", each={2: slow, 4: slow}))
    assert (found.unsound, found.codes("warnings")) == ({"c": "unsteady?"}, {"b": "unsteady"})
    assert "1 of its 5 trials" in found.text


def test_slowness_that_a_disturbance_explains_is_inconclusive(fleet):
    busy = {"speed": 0.8, "flags": ["cpu_busy"]}
    fleet.add("a", "b", "c").add("some", each={1: busy, 2: busy})
    found = Verdicts(fleet.add("all", each=dict.fromkeys((1, 2, 3), busy)))
    assert found.unsound == {"some": "disturbed?", "all": "slow"}
    assert "3 of its 3 trials had cpu_busy" in found.text
    assert found.codes("warnings") == {"some": "disturbed", "all": "disturbed"}


def test_a_noisy_fleet_is_neither_rejected_nor_accepted(tmp_path):
    found = Verdicts(Fleet(tmp_path / "run", noise=0.1).add(*"abcdef"))
    assert found.unsound == dict.fromkeys("abcdef", "uncertain?")


@pytest.mark.parametrize("others", ["abcdefg", "a"])
def test_a_single_trial_can_reject(tmp_path, others):
    fleet = Fleet(tmp_path / "run", repetitions=1).timed({**dict.fromkeys(others, 10), "z": 10.7})
    assert Verdicts(fleet).unsound == {"z": "slow"}


@pytest.mark.parametrize(
    "walls", [(9.9, 10, 10.1), (9.7, 9.8, 9.9, 10, 10.1, 10.2, 10.3), (9.8, 9.9, 10, 10, 10.4)]
)
def test_scatter_among_single_trials_excuses_no_slow_host(tmp_path, walls):
    hosts = dict(zip("abcdefg", walls)) | {"z": 10.6}
    assert Verdicts(Fleet(tmp_path / "run", 1, noise=0).timed(hosts)).unsound == {"z": "slow"}


def test_two_close_trials_on_each_of_two_hosts_can_reject(tmp_path):
    fleet = Fleet(tmp_path / "run", repetitions=2, noise=0)
    for host, walls in {"a": (10, 10.15), "z": (10.6, 10.75)}.items():
        fleet.host(host, **facts(host, gpus=0))
        for at, wall in enumerate(walls, 1):
            fleet.trial("job", wall, host=host, repetition=at)
    assert Verdicts(fleet).unsound == {"z": "slow"}


@pytest.mark.parametrize("trials", [2, 5])
def test_the_noise_is_found_despite_outliers(trials):
    generator = random.Random(trials)
    for sd in (0.002, 0.01, 0.04):
        samples = [[generator.gauss(0, sd) for _ in range(trials)] for _ in range(400)]
        for values in samples[::20]:
            values[0] += 1
        assert noise_of(samples, math.log(1.05)).sd == pytest.approx(sd, rel=0.12)
