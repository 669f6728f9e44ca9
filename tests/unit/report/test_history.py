import json
import shutil

import pytest
from click.testing import CliRunner

from rigbench.analysis.history.history import History
from rigbench.analysis.named_metric import cells_of
from rigbench.analysis.series import hosts_of, series_of
from rigbench.cli.main import main
from rigbench.paths import project_root
from rigbench.report.document import Chart, Table
from rigbench.report.history.contents import full_history
from rigbench.report.history.reading import read_history
from rigbench.store.listing import run_folders
from rigbench.store.reader import find_run, read_run
from tests.support.load_trials import Server, load
from tests.support.nightly import WATTS, levels, night, nights, run_id, summarise, train
from tests.support.runs import training

STEP = levels((10, 4), (11, 4))


def history(folder, *options):
    return CliRunner().invoke(main, ["history", str(folder), *map(str, options)])


def as_json(folder, *options):
    result = history(folder, "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def found(folder, *options):
    """Each series' metric, its number of values, and the runs of its changes."""
    return [
        (one["metric"], len(one["values"]), [change["run"] for change in one["changes"]])
        for one in as_json(folder, *options)["series"]
    ]


def findings(folder):
    return full_history(History(read_history(folder))).sections[0].blocks[0].items


def fails(folder, *options):
    return history(folder, "--json", "--fail-on-change", *options).exit_code


def test_one_finding_names_the_night_and_what_changed_there(tmp_path):
    for number, seconds in enumerate(STEP):
        later = number >= 4
        run = night(tmp_path, number, files={"train.py": "bbb" if later else "aaa"})
        run.record["labels"]["blas"] = "mkl" if later else "openblas"
        run.record["spec"]["workloads"] = [{"name": "gpt", "command": "b" if later else "a"}]
        packages = {"bert": {"torch": "2.6" if later else "2.5"}, "lstm": {"other": str(later)}}
        run.host(kernel="6.8" if later else "6.1", packages=packages)
        for workload, value in (("bert", seconds), ("gpt", 2 * seconds), ("lstm", 5)):
            train(run, workload, value, image={"digest": f"sha256:{later:d}"})
        run.record["cases"][0]["source"] = {"git": ".", "rev": "HEAD", "commit": f"c{later:d}"}
        run.save()
        summarise(run)

    (finding,) = findings(tmp_path)
    assert finding.claim.startswith("On 2026-01-05, bert and gpt got worse: wall time of the train")
    assert set(finding.claim.partition("What changed: ")[2][:-1].split("; ")) == {
        "source commit c0 → c1 in bert",
        "image 0 → 1",
        "label blas openblas → mkl",
        "kernel 6.1 → 6.8",
        "spec command a → b in gpt",
        "package torch 2.5 → 2.6 in bert",
        "file train.py aaa → bbb",
    }
    assert f"It began with the run {run_id(4)}. Also changed, as in most runs: commit " in str(
        finding
    )
    assert finding.evidence.endswith("label build 1003 → 1004.")

    time, energy, *_, flat = as_json(tmp_path)["series"]
    assert (time["case"], time["host"], time["metric"]) == ("bert", "a", "train/wall_s")
    assert time["changes"][0]["run"] == run_id(4)
    assert time["changes"][0]["change_percent"] == pytest.approx(10, abs=1)
    assert (energy["covers"], flat["changes"]) == ("CPU + GPU", [])

    blocks = [b for s in full_history(History(read_history(tmp_path))).sections for b in s.blocks]
    titled = {block.title: block for block in blocks if isinstance(block, (Chart, Table))}
    for link in finding.links:
        target = titled[link.title]
        assert (
            link.view in target.views if link.view else any(link.cells[0] in r for r in target.rows)
        )


def test_a_regression_fails_one_night_and_an_improvement_none(tmp_path):
    failed = []
    for number, seconds in enumerate(levels((10, 5), (11, 5), (9, 4))):
        run = night(tmp_path, number)
        train(run, "a", seconds)
        if number != 6:  # So this case confirms the same regression a night later.
            train(run, "b", seconds)
        failed += [number] * fails(tmp_path)
    assert failed == [7]


def test_regressions_of_two_cases_on_successive_nights_stay_apart(tmp_path):
    failed = []
    for number in range(9):
        run = night(tmp_path, number)
        run.trial("a", 10 + (number >= 3))
        run.trial("b", 10 + (number >= 4))
        failed += [number] * fails(tmp_path)
    assert failed == [5, 6]
    assert [one.claim[:16] for one in findings(tmp_path)] == [
        "On 2026-01-05, b",
        "On 2026-01-04, a",
    ]


def test_noisy_cases_that_moved_together_are_one_finding(tmp_path):
    cases = [levels((10, 12), (10.7, 12), noise=0.02, seed=seed) for seed in range(8)]
    for number, walls in enumerate(zip(*cases)):
        run = night(tmp_path, number)
        for case, wall in enumerate(walls):
            run.trial(f"case{case}", wall)
    assert len({tuple(runs) for *_, runs in found(tmp_path) if runs}) > 1
    (finding,) = findings(tmp_path)
    assert finding.claim.startswith("On 2026-01-13")


def test_a_drift_is_not_blamed_on_the_night_of_another_cases_step(tmp_path):
    for number in range(30):
        run = night(tmp_path, number)
        run.trial("drifts", 10 + number / 20)
        run.trial("steps", 10 + (number >= 15))
    step, drift = sorted((one.claim for one in findings(tmp_path)), reverse=True)
    assert step.startswith("On 2026-01-16, steps got worse")
    assert "drifts got worse: wall time of the whole process rose gradually" in drift


@pytest.mark.parametrize("damaged", [False, True])
def test_a_newest_run_without_values_does_not_repeat_the_failure(tmp_path, damaged):
    nights(tmp_path, STEP[:7])
    assert fails(tmp_path) == 1
    run = night(tmp_path, 7)
    run.trial("resnet", 1, status="failed")
    if damaged:
        (run.folder / "run.json").write_text("{")
    assert fails(tmp_path) == 0


def test_a_gap_before_a_change_makes_its_run_uncertain(tmp_path):
    nights(tmp_path, STEP[:4])
    night(tmp_path, 4).trial("resnet", 1, status="failed")
    nights(tmp_path, STEP[4:], first=5)
    (finding,) = findings(tmp_path)
    assert f"uncertain: probably {run_id(5)}, but any from 2026-01-05 to 2026-01-06" in str(finding)
    assert "label build 1003 → 1005" in str(finding)


def test_more_work_is_judged_by_its_rate(tmp_path):
    nights(tmp_path, [10] * 3)
    nights(tmp_path, [20] * 3, first=3, samples=12800)
    assert found(tmp_path) == [
        ("train/samples_per_second", 6, []),
        ("train/energy_per_sample_j", 6, []),
    ]
    (change,) = as_json(tmp_path, "--metric", "train/wall_s")["series"][0]["changes"]
    amount = {"what": "number of samples", "before": "6,400", "after": "12,800", "routine": False}
    assert amount in change["differences"]


@pytest.mark.parametrize(
    ("later", "note"),
    [
        ({"watts": WATTS | {"dram": 90.0}}, "Later runs have train/energy_j (CPU + DRAM + GPU)"),
        ({"name": "fit"}, "Later runs have fit/wall_s"),
        ({"watts": {}}, "There is no train/energy_j (CPU + GPU) for resnet after 2026-01-03."),
    ],
)
def test_other_meters_or_another_phase_are_told_and_never_compared(tmp_path, later, note):
    nights(tmp_path, [10] * 3)
    nights(tmp_path, [20 if "name" in later else 10] * 3, first=3, **later)
    result = as_json(tmp_path)
    assert not any(one["changes"] for one in result["series"])
    assert note in " ".join(result["notes"])


def test_cases_that_leave_fail_or_never_ran_are_named(tmp_path):
    for number in range(4):
        run = night(tmp_path, number)
        run.trial("steady", 1)
        run.trial("broken", 1, status="failed")
        run.trial("breaks", 1, status="failed" if number else "ok")
        for name in ["left-long-ago"] * (number < 1) + ["left"] * (number < 3):
            run.trial(name, 1)
    notes = as_json(tmp_path)["notes"]
    assert "The newest run has no value for breaks and left." in notes
    assert "No run has a value to follow for broken." in notes


def test_a_server_is_followed_by_its_speed_and_each_load_apart(tmp_path):
    for number, clients in enumerate((2, 2, 8)):
        night(tmp_path, number).under_load("llm", load(concurrency=clients), n=1)
    series = [(metric, runs) for metric, runs, _ in found(tmp_path)]
    assert {("tokens_per_second", 2), ("tokens_per_second", 1), ("ttft_mean_s", 2)} <= {*series}
    assert "wall_s" not in dict(series)


def test_a_server_that_refuses_requests_under_a_fixed_rate_got_worse(tmp_path):
    for number in range(6):
        server = Server(failing=0.25 * (number >= 3), noise=0.002)
        night(tmp_path, number).under_load("llm", load(rate=20), server, n=1)
    assert fails(tmp_path) == 1
    claim = findings(tmp_path)[0].claim
    assert "llm got worse: tokens/s under load fell" in claim
    assert "What changed: failed requests 0 → " in claim


def test_a_reported_throughput_is_followed_where_the_time_is_fixed(tmp_path):
    for number in range(6):
        night(tmp_path, number).trial("a", 60, reported={"samples_per_second": 9 - (number >= 3)})
    assert found(tmp_path) == [("wall_s", 6, []), ("reported.samples_per_second", 6, [run_id(3)])]
    assert fails(tmp_path) == 1


def test_a_faint_change_among_many_cases_is_shown_but_fails_no_job(tmp_path):
    for number, wall in enumerate([10, 10.2, 9.8, 10.1, 9.9, 10.6, 10.5, 10.7]):
        run = night(tmp_path, number)
        run.trial("a", wall)
    assert fails(tmp_path) == 1
    for case in range(30):
        run.trial(f"other{case}", 1)
    assert fails(tmp_path) == 0
    assert not as_json(tmp_path)["series"][0]["changes"][0]["confirmed"]
    assert findings(tmp_path)[0].claim.startswith("Not yet confirmed. ")


def test_a_name_means_the_same_metric_as_in_a_table(tmp_path):
    run = night(tmp_path, 0)
    run.trial("a", 10, **training(10, WATTS) | {"reported": {"wall_s": 3, "eval/loss": 1}})
    series = series_of(hosts_of([read_run(run.folder)]))
    names = "wall_s reported.wall_s work/wall_s work/samples samples_per_second eval/loss"
    for name in [*names.split(), "work/samples_per_second", "load/energy_j"]:
        (cell,) = cells_of(series, name)
        assert found(tmp_path, "--metric", name) == [(str(cell.key), 1, [])]


def test_metrics_of_the_spec_and_of_the_command_line(tmp_path):
    for number in range(6):
        run = night(tmp_path, number)
        score = 50 if number < 3 else 40
        run.trial("a", 1 if number < 3 else 1.02, reported={"score": score, "size": score})
        run.record["cases"][0]["metrics"] = {"score": {"unit": None, "better": "higher"}}
        run.save()
    assert found(tmp_path) == [("wall_s", 6, []), ("reported.score", 6, [run_id(3)])]
    assert found(tmp_path, "--metric", "wall_s=1") == [("wall_s", 6, [run_id(3)])]
    assert fails(tmp_path) == 1
    assert [fails(tmp_path, "--metric", m) for m in ("size=-3", "size=+3", "size")] == [1, 0, 2]
    assert "did you mean wall_s?" in history(tmp_path, "--metric", "wal_s").stderr


def test_runners_with_a_new_name_every_night(tmp_path):
    nights(tmp_path, STEP, host=lambda number: {"name": f"runner{number}"}, watts={})
    assert "add `--by-hardware`" in " ".join(as_json(tmp_path)["notes"])
    assert found(tmp_path, "--by-hardware") == [("train/wall_s", 8, [run_id(4)])]


def test_jobs_on_several_hosts(tmp_path):
    for number in range(6):
        run = night(tmp_path, number).host("a")
        run.host("b_1", software={"nvidia_driver": "550" if number < 3 else "570"})
        run.job("ddp", 10 if number < 3 else 12, {"a": WATTS, "b_1": WATTS})
    assert "What changed: NVIDIA driver on b_1 550 → 570." in findings(tmp_path)[0].claim


def test_under_slurm_other_compute_nodes_are_named(tmp_path):
    facts = {"hardware": {}, "software": {}, "settings": {}, "energy_parts": [], "missing": {}}
    for number in range(6):
        nodes = ["n1", "n2"] if number < 3 else ["n1", "n3"]
        run = night(tmp_path, number).host("login", nodes=dict.fromkeys(nodes, facts))
        run.job("ddp", 10 if number < 3 else 12, dict.fromkeys(nodes, WATTS), login="login")
    assert "What changed: Slurm nodes n1 n2 → n1 n3." in findings(tmp_path)[0].claim


def test_runs_are_ordered_by_their_start_and_counted_once(tmp_path):
    runs = nights(tmp_path, STEP, watts={})
    (tmp_path / "latest").symlink_to(runs[-1].folder.name)
    shutil.copytree(runs[2].folder, tmp_path / "copy")
    runs[0].folder.rename(tmp_path / "zebra")
    (series,) = as_json(tmp_path)["series"]
    assert list(series["values"]) == [run_id(number) for number in range(8)]


@pytest.mark.parametrize("fault", [None, "resumed", "amended", "other run", "cut", "wrong type"])
def test_a_summary_is_used_only_if_it_is_sound_and_current(tmp_path, fault):
    (run,) = nights(tmp_path, [10])
    (record,) = summarise(run)
    record["phases"]["train"]["metrics"]["wall_s"]["mean"] = "x" if fault == "wrong type" else 99
    record["run"] += "x" * (fault == "other run")
    (run.folder / "summary.json").write_text(json.dumps([record])[: -1 if fault == "cut" else None])
    if fault == "resumed":
        train(run, "resnet", 10, attempt=2)
    if fault == "amended":
        run.record["amendments"] = [{"time": run.record["finished"], "before": {}}]
        run.save()
    assert as_json(tmp_path)["series"][0]["values"] == {run_id(0): 10 if fault else 99}


@pytest.mark.parametrize("name", ["format1", "format1-energy"])
def test_the_releases_runs_give_the_same_with_their_summary_and_with_none(tmp_path, name):
    stored = project_root() / "tests/unit/store"
    run = shutil.copytree(stored / name, tmp_path / "run")
    from_trials = as_json(tmp_path)["series"]
    assert from_trials
    shutil.copy(stored / f"{name}-summary.json", run / "summary.json")
    assert not read_history(tmp_path).runs[0].from_trials
    for one, expected in zip(as_json(tmp_path)["series"], from_trials, strict=True):
        assert one == expected | {"values": pytest.approx(expected["values"])}


def test_damage_is_told_and_the_page_confuses_no_other_command(tmp_path):
    runs = nights(tmp_path, levels((10, 6), (11, 4)))
    (runs[0].folder / "run.json").write_text("[]")
    next(runs[1].folder.rglob("trial.json")).write_text("")
    (runs[6].folder / "hosts/a/host.json").write_text("")
    runs[2].record["finished"] = None
    runs[2].save()
    before = set(tmp_path.rglob("*"))
    result = history(tmp_path)
    text = " ".join(result.stdout.split())
    assert result.exit_code == 0
    for part in ("run.json is damaged", "trial.json is damaged", "host.json is", "did not finish"):
        assert part in text
    assert set(tmp_path.rglob("*")) - before == {tmp_path / "history.html"}
    assert "On 2026-01-07, resnet got worse" in (tmp_path / "history.html").read_text()
    assert (find_run(tmp_path), len(run_folders(tmp_path, None))) == (runs[-1].folder, 10)


def test_a_wrong_folder_is_bad_input(tmp_path):
    run = night(tmp_path / "a", 0)
    night(tmp_path / "b", 0)
    for folder, words in (
        (tmp_path, "holds several experiments"),
        (run.folder, "is one run"),
        (tmp_path / "c", "does not exist"),
    ):
        result = history(folder)
        assert (result.exit_code, words in result.stderr) == (2, True)
