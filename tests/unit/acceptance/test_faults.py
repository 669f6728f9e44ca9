"""What rejects a host however fast it is: faults, missing hardware and missing tests."""

import shutil

import pytest

from rigbench.model import health
from tests.support.fleet import Fleet, Verdicts, facts, invoke


@pytest.fixture
def sound(fleet):
    return fleet.add("a", "b", "c")


@pytest.mark.parametrize("flag", [*health.FAULTS, *health.WARNINGS])
def test_a_fault_rejects_and_a_warning_is_shown(sound, flag):
    found = Verdicts(sound.add("z", each={2: {"flags": [flag]}}))
    assert found.codes("reasons" if flag in health.FAULTS else "warnings") == {"z": flag}
    assert len(found.having("accepted")) == (3 if flag in health.FAULTS else 4)
    assert f"z: GPU 1 had {flag}" in found.text


@pytest.mark.parametrize(
    ("first", "reasons"),
    [({"flags": [health.ECC_ERROR]}, health.ECC_ERROR), ({"wrong": {2: 7}}, "wrong_values")],
)
def test_a_retry_does_not_clear_a_fault(sound, first, reasons):
    sound.add("z", each={1: {"status": "failed", "error": "it crashed", **first}})
    sound.matmul("z", dict.fromkeys(range(4), 1), attempt=2)
    found = Verdicts(sound)
    assert (found.unsound, found.codes("warnings")) == ({"z": reasons}, {"z": "retried"})
    assert ("GPU 2 gave 7 wrong values" in found.text) == ("wrong" in first)


def test_an_amendment_does_not_clear_a_fault_but_its_old_speeds_do_not_count(sound):
    sound.host("z", **facts("z"))
    gpus = range(4)
    sound.matmul("z", dict.fromkeys(gpus, 0.5), id="matmul-r001", flags=[health.XID_ERROR])
    for at in (1, 2, 3):
        sound.matmul("z", dict.fromkeys(gpus, 1), id=f"matmul-r00{at}-amend1", repetition=at)
    sound.record["history"] = {"z": {"matmul": {"amendment": 1}}}
    sound.save()
    assert Verdicts(sound).unsound == {"z": health.XID_ERROR}


def test_hosts_that_ran_another_version_of_a_file_are_not_compared(sound):
    sound.add("z", speed=0.5).record["history"] = {"z": {"matmul": {"earlier": {"files:a": "1"}}}}
    sound.save()
    assert Verdicts(sound).unsound == {"z": "no_peers?"}


@pytest.mark.parametrize(
    ("metrics", "text"),
    [
        ({health.PCIE_WIDTH: 8}, "8 PCIe lanes, where like hosts have 16"),
        ({health.PCIE_WIDTH: None, health.PCIE_MAX_WIDTH: 8}, "8 PCIe lanes"),
        ({health.PCIE_GENERATION: 4}, "PCIe generation 4, where like hosts have 5"),
        ({health.NVLINKS_UP: 0}, "0 live NVLinks, where like hosts have 18"),
    ],
)
def test_a_poorer_link_than_the_peers_or_the_baselines_rejects(sound, golden, metrics, text):
    found = Verdicts(sound.add("z", unusual={3: metrics}))
    assert found.unsound == {"z": "link"} and f"z: GPU 3: {text}" in found.text
    golden.add("y", unusual={3: metrics})
    assert Verdicts(golden, "--baseline", sound).unsound == {"y": "link"}


def test_links_that_all_hosts_lack_are_no_fault(fleet):
    narrow = {0: {health.PCIE_WIDTH: 8, health.NVLINKS_UP: 0}}
    assert Verdicts(fleet.add(*"abc", unusual=narrow)).unsound == {}


def test_health_that_was_not_read_and_corrected_errors_are_said(sound):
    unusual = {0: {health.NEW_ECC_UNCORRECTED: None}, 1: {health.NEW_ECC_CORRECTED: 2}}
    found = Verdicts(sound.add("z", unusual=unusual))
    assert found.unsound == {}
    assert "z: GPU 0: no trial could read ECC errors" in found.text
    assert "z: GPU 1 corrected 6 ECC errors" in found.text


def test_gpus_that_no_trial_used_are_said(fleet):
    for name in "abc":
        fleet.host(name, **facts(name))
    found = Verdicts(fleet.timed(dict.fromkeys("abc", 10)))
    assert "Every host: GPUs 0, 1, 2 and 3: in no trial" in found.text
    withheld = {"reasons": {"gpu_energy_j": "none"}, "missing_codes": {"gpu_energy_j": "no_device"}}
    found = Verdicts(fleet.timed(dict.fromkeys("abc", 10), "small", **withheld))
    assert found.unsound == dict.fromkeys("abc", "gpu_unused?")


@pytest.mark.parametrize(
    ("hardware", "text"),
    [
        ({"gpus": 3}, "3 GPUs (H100), where like hosts have 4"),
        ({"gpus": 2}, "2 GPUs"),
        ({"gpus": 0}, "0 GPUs"),
        ({"gib": 992}, "992 GiB of memory, where like hosts have 1,024"),
        ({"cores": 56}, "56 cores, where like hosts have 112"),
    ],
)
def test_a_host_that_lacks_hardware_does_not_escape_as_unlike(sound, hardware, text):
    found = Verdicts(sound.add("y", "z", **hardware))
    assert found.having("rejected") == ["y", "z"] and found.having("accepted") == ["a", "b", "c"]
    assert f"y and z: it has {text}" in found.text


def test_a_gpu_that_most_hosts_lack_is_still_missed(fleet):
    found = Verdicts(fleet.add("a", "b", "c", gpus=7).add("d", gpus=8))
    assert found.codes("reasons") == dict.fromkeys("abc", "lacks_hardware")


def test_a_baseline_shows_what_every_host_lacks(fleet, golden):
    found = Verdicts(fleet.add("a", "b", "c", gib=512), "--baseline", golden.add("old"))
    assert found.unsound == dict.fromkeys("abc", "lacks_hardware")


@pytest.mark.parametrize(
    ("setting", "text"),
    [({"driver": "535"}, "nvidia_driver is 535 (not 580)"), ({"watts": 500}, "is 500 (not 700)")],
)
def test_a_driver_or_a_limit_excuses_no_slowness_and_is_named(fleet, setting, text):
    found = Verdicts(fleet.add("z", speed=0.9, **setting).add("a", "b", "c"))
    assert (found.unsound, found.codes("warnings")) == ({"z": "slow"}, {"z": "differs"})
    assert text in found.text


def test_each_model_of_a_mixed_fleet_has_its_own_median(sound):
    sound.add("d", "e", gpu="A100", speed=0.4).add("f", gpu="A100", speed=0.36)
    sound.add("g", "h", "i", gpus=2, speed=0.8).add("more", gib=1536).add("less", gib=1020)
    found = Verdicts(sound)
    assert found.unsound == {"f": "slow"}
    assert "g, h and i: it has 2 GPUs (H100) and other hosts 4" in found.text


@pytest.mark.parametrize("status", ["failed", "timeout", "cancelled", "skipped"])
def test_one_trial_that_did_not_end_well_rejects(sound, status):
    found = Verdicts(sound.add("z", each={3: {"status": status, "error": "some cause"}}))
    assert found.having("rejected") == ["z"] and "some cause" in found.text


@pytest.mark.parametrize("status", ["unreachable", "cancelled", "running", "pending", "failed"])
def test_a_host_that_did_not_finish_is_rejected_with_or_without_trials(sound, status):
    sound.end("c", status)
    sound.end("z", status, "no route to host")
    found = Verdicts(sound)
    assert found.unsound == {"c": "unfinished", "z": "unfinished"}
    assert "no route to host" in found.text


def test_a_skip_rejects_only_where_like_hosts_ran_the_case(sound):
    skipped = {"status": "skipped", "error": "requires Docker"}
    sound.timed({"a": 1, "b": 1}, "container").timed({"c": 1}, "container", **skipped)
    found = Verdicts(sound.timed(dict.fromkeys("abc", 1), "huge", **skipped))
    assert found.unsound == {"c": "missing_test"}
    assert "Every host: huge: skipped (requires Docker)" in found.text


def test_a_case_for_hosts_without_gpus_is_not_missed_in_those_that_have_theirs(sound):
    sound.add("dead", gpus=0).timed({"dead": 1}, "on-cpu")
    sound.timed(dict.fromkeys("abc", 1), "on-cpu", status="skipped")
    assert list(Verdicts(sound).unsound) == ["dead"]


def test_a_run_in_which_everything_was_skipped_accepts_nobody(fleet):
    fleet.timed({"a": 1, "b": 1}, status="skipped")
    assert Verdicts(fleet).unsound == dict.fromkeys("ab", "missing_test")


def test_a_case_that_never_ran_or_that_only_the_baseline_has_rejects(sound, golden):
    assert Verdicts(sound.timed({"a": 1, "b": 1})).unsound == {"c": "missing_test"}
    assert Verdicts(golden.add("y"), "--baseline", sound).unsound == {"y": "missing_test"}


def test_a_lost_or_damaged_trial_rejects_its_host_alone(sound):
    shutil.rmtree(sound.trials_of("a")[0])
    (sound.trials_of("b")[2] / "trial.json").write_text("{")
    assert Verdicts(sound).unsound == {"a": "missing_test", "b": "damaged"}


@pytest.mark.parametrize("speed", [None, 0])
def test_a_gpu_with_no_result_rejects(sound, speed):
    (reason,) = Verdicts(sound.add("z", slow={2: speed})).hosts["z"]["reasons"]
    assert (reason["code"], reason["gpus"]) == ("missing_figure", [2])


def test_a_gpu_with_no_result_rejects_even_if_no_host_has_one(fleet):
    found = Verdicts(fleet.add("a", "b", "c", slow={3: None}))
    assert found.unsound == dict.fromkeys("abc", "missing_figure")


def test_a_gpu_that_was_hidden_from_the_workload_rejects(sound):
    sound.host("z", **facts("z"))
    for at in (1, 2, 3):
        sound.matmul("z", dict.fromkeys(range(3), 1), repetition=at)
    (reason,) = Verdicts(sound).hosts["z"]["reasons"]
    assert (reason["code"], reason["gpus"]) == ("missing_figure", [3])


def test_a_rate_that_one_host_lacks_rejects(fleet):
    def said(host, _):
        return {"reported": {} if host == "c" else {"samples_per_second": 5}}

    assert Verdicts(fleet.timed(dict.fromkeys("abc", 1), each=said)).unsound == {
        "c": "missing_figure"
    }


def test_a_stated_rate_or_a_work_phase_that_no_host_has_rejects_all(fleet, golden):
    fleet.timed(dict.fromkeys("abc", 1)).state("job", tflops=(None, "higher"))
    golden.timed(dict.fromkeys("abc", 1), work_phase="train")
    for run in (fleet, golden):
        assert Verdicts(run).unsound == dict.fromkeys("abc", "missing_figure")


@pytest.mark.parametrize("within", ["five", "-5", "0", "100", "nan", "1,000", ""])
def test_a_bad_limit_is_refused(sound, within):
    result = invoke(sound, f"--within={within}")
    assert result.exit_code == 2 and "--within" in result.stderr


def test_a_missing_or_empty_run_and_an_unrelated_baseline_are_refused(sound, golden, tmp_path):
    for arguments, text in (
        ([tmp_path / "nowhere"], "does not exist"),
        ([sound, "--baseline", ""], "is empty"),
        ([Fleet(tmp_path / "empty")], "no host"),
        ([sound, "--baseline", golden.timed({"a": 1})], "no result for any case"),
    ):
        result = invoke(*arguments)
        assert (result.exit_code, result.stdout) == (2, "") and text in result.stderr
