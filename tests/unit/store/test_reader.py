import json
import subprocess
import sys
from functools import partial

import pytest

from rigbench.errors import InputError
from rigbench.model.reason import reason_of
from rigbench.store.files import last_lines
from rigbench.store.reader import find_run, read_run
from tests.support.runs import RunBuilder


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_run_is_found_by_its_folder_its_record_or_its_experiment(tmp_path):
    first, second = (RunBuilder(tmp_path / f"fcn/2026010{day}T000000Z").folder for day in (1, 2))
    assert find_run(first) == find_run(first / "run.json") == first
    assert find_run(tmp_path / "fcn") == second
    (tmp_path / "fcn/latest").symlink_to(first.name)
    assert find_run(tmp_path / "fcn") == first
    with pytest.raises(InputError, match=f"give one of {tmp_path}/fcn$"):
        find_run(tmp_path)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "not JSON"),
        (lambda path: path.write_bytes(b"\xff\x00\xfe"), "not JSON"),
        (lambda path: path.write_text("[" * 100_000), "not JSON"),
        (lambda path: path.write_text("[]"), "no format number"),
        (lambda path: path.unlink(), "No such file"),
        *(
            (partial(edit, metrics={"wall_s": value}), f"metrics.wall_s: input should be a {what}")
            for value, what in [
                ("3", "valid number"),
                (True, "valid number"),
                (10**400, "valid number"),
                (float("nan"), "finite number"),
                (float("inf"), "finite number"),
            ]
        ),
        (partial(edit, status="fine"), "status: input should be 'ok', 'failed'"),
        (partial(edit, status="x\ud800"), "status: input should be"),
        (partial(edit, metrics=None), "metrics: input should be"),
        (partial(edit, repetition=True), "repetition: input should be a valid integer"),
        (partial(edit, repetition=10**400), "repetition: input should be less"),
        (partial(edit, params={"lr": float("nan")}), "params.lr: "),
        (partial(edit, phases=[{"name": 1}]), "phases.0.name: input should be a valid string"),
        (partial(edit, phases=[{"name": "a"}]), "phases.0.start_s: field required"),
        (partial(edit, reported={"loss": [1, None, "2"]}), "reported.loss.2: input should be a"),
        (partial(edit, reductions={"loss": {"reduce": "meant", "skip": 0}}), "loss.reduce: "),
        (partial(edit, reductions={"loss": {"reduce": "mean", "skip": -1}}), "loss.skip: "),
    ],
)
def test_a_damaged_trial_is_named_and_left_out(run, damage, said):
    _, second, _ = run.series("w", [1, 2, 3])
    damage(second / "trial.json")
    stored = read_run(run.folder)
    assert [trial.record["metrics"]["wall_s"] for trial in stored.trials] == [1, 3]
    (line,) = stored.damaged
    assert line.startswith("hosts/a/trials/t00002/trial.json is damaged")
    assert said in line


@pytest.mark.parametrize("name", ["run.json", "host.json", "trial.json"])
def test_a_newer_format_is_refused(run, name):
    run.trial("w", 1)
    edit(next(run.folder.rglob(name)), format=2)
    with pytest.raises(InputError, match=f"{name} has results format 2.*upgrade rigbench"):
        read_run(run.folder)


def test_a_damaged_run_record_is_refused(run):
    (run.folder / "run.json").write_text("{")
    with pytest.raises(InputError, match=r"run\.json is damaged"):
        read_run(run.folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_records_saved_by_an_editor_and_keys_from_a_later_release_are_read(run, encoding):
    path = run.trial("w", 1, added_later={"x": 1}) / "trial.json"
    path.write_bytes((path.read_text() + "\r\n").encode(encoding))
    assert read_run(run.folder).trials[0].record["added_later"] == {"x": 1}


def test_values_are_read_as_they_were_written(run):
    written = {
        "params": {"batch": 8, "amp": True, "lr": 1.0, "file\udc80": "caf\udce9"},
        "reported": {"loss": [1, None, 0.5], "converged": True},
        "devices": [{"kind": "module", "id": "m0", "covers": ["cpu"], "energy_method": "later"}],
        "missing_codes": {"energy_j": "a_code_of_a_later_release"},
    }
    path = run.trial("w", 1, metrics={"peak_memory_bytes": 2**40}, **written) / "trial.json"
    (trial,) = read_run(run.folder).trials
    before = json.loads(path.read_text())
    before["devices"][0] |= {"metrics": {}, "column": "", "missing": {}}
    assert json.dumps(dict(list(trial.record.items())[: len(before)])) == json.dumps(before)


def test_a_key_that_is_absent_or_null_gets_a_default_of_its_own(run):
    for folder in run.series("w", [1, 2]):
        edit(folder / "trial.json", attempt=None, flags=None)
    first, second = (trial.record for trial in read_run(run.folder).trials)
    first["flags"].append("x")
    assert (second["attempt"], second["flags"], second["flag_details"]) == (1, [], {})


@pytest.mark.parametrize(("watts", "is_read"), [(410.5, True), (None, True), ("410", False)])
def test_the_idle_power_of_any_part_is_a_number(run, watts, is_read):
    stored = read_run(run.host("a", idle={"node_power_w": watts}).folder)
    read = [host["idle"]["node_power_w"] for host in stored.hosts.values()]
    assert read == [watts] * is_read
    assert ["idle.node_power_w: " in line for line in stored.damaged] == [True] * (not is_read)


def test_the_first_releases_reason_for_an_unrecognised_log_gets_its_code(run):
    texts = [
        "the output is in no known format; give `metrics:` patterns, or set `parser: none`",
        "the output was read, but it is cut off; check `parser:`",
    ]
    for text in texts:
        run.trial("w", 1, missing={"parser": text})
    reasons = [reason_of(trial.record, "parser") for trial in read_run(run.folder).trials]
    assert [reason.text for reason in reasons] == texts
    assert [reason.code for reason in reasons] == ["unrecognised_log", "unknown"]


def test_the_oddest_records_of_the_first_release_are_read_whole(run):
    """Each value is one that its writers could give: no facts known, and names not in UTF-8."""
    odd = "caf\udce9"
    gpu = {"uuid": "GPU-a", "index": 0, "name": "NVIDIA GPU", "memory_bytes": None}
    cpu = dict.fromkeys(("cpu_model", "cpu_sockets", "cpu_cores", "cpu_threads", "virtual"))
    switches = ("power_limit_w", "default_power_limit_w", "persistence", "ecc", "mig")
    facts = {
        "hardware": {**cpu, "machine": "", "memory_bytes": 1 << 40, "gpus": [gpu]},
        "software": {"hostname": odd, "os": odd, "kernel": "", "python": "3.9.2"}
        | dict.fromkeys(("nvidia_driver", "cuda_driver", "docker")),
        "settings": {"governor": "a+b", "gpus": {"GPU-a": dict.fromkeys(switches)}}
        | dict.fromkeys(("scaling_driver", "energy_performance_preference", "turbo", "smt")),
    }
    idle = {"seconds": 0.0, "cpu_power_w": None, "gpu_power_w": {"GPU-a": None}}
    earlier = [{"energy_parts": []}, *({group: value} for group, value in facts.items())]
    run.host("a", **facts, idle=idle, earlier=earlier, packages={"w": {odd: None}})
    journal = {"user": odd, "become": True, "rigbench_home": odd, "rigbench_root_home": odd}
    run.record["options"] = {
        "repetitions": "3-10",
        "only": [odd],
        "set": {odd: [1, {"nested": None}]},
        "no_skip": False,
        "inventory": [odd, "a,b,"],
        "journals": {"a": journal},
    }
    tunings = [
        {"governor": None, "scaling_driver": None},
        {"gpu_clock_mhz": 1410, "gpu_power_limit_w": 250.0},
        {"gpu_power_limit_w": {"GPU-a": 250.0, "GPU-b": 175.5}},
    ]
    device = {"kind": "platform", "id": "psys", "column": "", "energy_method": None}
    for tuning in tunings:
        run.trial("w", 1, tuning=tuning, devices=[device], image={"name": odd, "digest": "sha"})
    stored = read_run(run.folder)
    assert (stored.damaged, stored.record["options"]) == ([], run.record["options"])
    assert [trial.record["tuning"] for trial in stored.trials] == tunings
    assert {group: stored.hosts["a"][group] for group in facts} == facts


def test_a_package_may_have_no_version(run):
    stored = read_run(run.host("a", packages={"w": {"broken": None}}).folder)
    assert stored.hosts["a"]["packages"] == {"w": {"broken": None}}


def test_a_tariff_is_a_number(tmp_path):
    run = RunBuilder(tmp_path, electricity={"price_per_kwh": "0.3"})
    with pytest.raises(InputError, match=r"spec\.electricity\.price_per_kwh: input should be"):
        read_run(run.folder)


def test_measuring_does_without_the_readers_pydantic():
    modules = "rigbench.api, rigbench.cli.measure, rigbench.report.measured, rigbench.agent.main"
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert ("rigbench.store.trials" in loaded, "pydantic" in loaded) == (True, False)


def test_the_tail_of_stderr_shows_a_progress_bars_last_state(run):
    run.trial("w", 1, stderr="x" * 100_000 + "\n10%\r50%\r99%\r\n\nBoom\n")
    assert last_lines(read_run(run.folder).trials[0].folder / "stderr.log", 2) == "99%\nBoom"
