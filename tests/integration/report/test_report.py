"""The files that a report writes, and the summary that it prints."""

import csv
import json
import re

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from rigbench.cli.main import main
from rigbench.report.writing import write_all
from tests.support.runs import NO_RAPL, RunBuilder, everything, noisy, phase, training

NAMES = ["<script>alert(1)</script>", "a|b", "=1+1", "[x](y) *z* `t` \\", "1. $_&%#{}~^", "# é 名"]


def said(run):
    return " ".join(write_all(run.folder).split())


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


def test_the_terminal_and_summary_give_n_mean_and_interval(run):
    run.series("w", [9, 10, 11])
    run.trial(
        "w", 0.1, repetition=4, status="failed", exit_code=3, stderr="a\n\x1b[31mBoom\x1b[0m\n"
    )
    text = said(run)
    assert " w 3 10.0 7.5 to 12.5 " in text
    assert "w: 1 of 4 trials failed: exit status 3." in text
    assert "| a | Boom Findings - 1 trial failed. Report: " in text
    (record,) = json.loads((run.folder / "summary.json").read_text())
    assert (record["n"], record["statuses"]) == (3, {"ok": 3, "failed": 1})
    assert record["metrics"]["wall_s"] == {
        "n": 3,
        "mean": 10,
        "median": 10,
        "sd": 1,
        "ci95": pytest.approx([7.51586, 12.48414]),
        "min": 9,
        "max": 11,
    }
    assert (record["metrics"]["energy_j"], record["missing"]["energy_j"]) == (None, NO_RAPL)


def test_the_terminal_names_the_device_and_the_time_without_start_up(run):
    run.series("w", [1, 9], reported={"device": "cpu"}, phases=[phase("train", 0, 0.5)])
    text = said(run)
    assert re.search(r"The work: the train phase Case n Time \(s\) [- ]+ w 2 0.5000 ", text)
    assert " w 2 5.00 (0.47 to 55.82) 0 Device: cpu." in text


def test_what_could_not_be_measured_is_said_once_and_shown_nowhere(run):
    for host in "ab":
        for workload in "vw":
            run.series(workload, noisy(10), host=host)
    assert said(run).count(NO_RAPL) == 1
    for name in ("report.md", "report.html"):
        text = (run.folder / name).read_text()
        assert (text.count(NO_RAPL), "Energy (J)" in text) == (1, False)


def test_a_gap_says_which_hosts_trials_and_phases_have_it(run):
    watts = {"cpu": 50}
    short = phase("load", 0, 0.001) | {"missing": {"cpu_energy_j": "too short"}}
    run.series("w", [1, 1], host="a", watts=watts, phases=[short])
    run.trial("w", 1, host="b", watts=watts)
    run.trial("w", 1, host="b", repetition=2)
    text = said(run)
    assert f"CPU energy in 1 trial (w) on b: {NO_RAPL}." in text
    assert "CPU energy of the phase load on a: too short." in text


def test_a_partial_run_tells_each_hosts_outcome_and_each_skip(run):
    run.series("w", [1, 1])
    run.series("big", [1, 1], status="skipped", error="it needs 8 GPUs")
    run.record["hosts"]["b"] = {"status": "unreachable", "message": "Connection\nrefused"}
    run.save()
    text = said(run)
    assert "b: unreachable, and no trial was recorded: Connection refused." in text
    assert text.count("big on a: it needs 8 GPUs.") == 1


def test_a_run_with_no_trial_still_gets_its_files(run):
    assert "0 trials" in said(run)
    assert json.loads((run.folder / "summary.json").read_text()) == []
    assert "nothing to conclude" in (run.folder / "report.html").read_text()


def test_a_host_that_changed_on_resuming_is_warned_of(run):
    run.host("a", earlier=[{"software": {"hostname": "a", "os": "Debian 12", "kernel": "5.10"}}])
    run.series("w", [1, 1])
    assert "software kernel went from 5.10 to 6.1.0." in said(run)


def test_a_sweeps_finding_names_the_settings_whose_clock_was_not_the_label(run):
    settings = ((900, 1410, ["gpu_clock_not_held"]), (1200, 1195, []), (1410, 1300, []))
    for locked, mean, flags in settings:
        metrics = {"locked_clock_mhz": locked, "mean_clock_mhz": mean}
        devices = [{"kind": "gpu", "id": "GPU-a", "metrics": metrics}]
        run.series("w", noisy(10), params={"gpu_clock": locked}, devices=devices, flags=flags)
    assert (
        "This may be wrong: the GPU was not seen to hold its locked clock with gpu_clock=900. "
        "A limit kept the GPU below its locked clock, at a mean of 1300 MHz with gpu_clock=1410."
    ) in said(run)


def test_a_full_report_answers_its_questions(tmp_path):
    run = everything(tmp_path)
    ending = said(run).rpartition(" Sweeps ")[2]
    assert ending.startswith("- Best setting for sweep on a: gpu_power_limit=150 uses the least")
    text = (run.folder / "report.md").read_text()
    assert re.findall("^## (.*)", text, re.M)[:2] == ["Findings", "Warnings"]
    for expected in (
        "pytorch has 1.28× the reported throughput of tensorflow for fcn5 training on a. In the "
        "train phase it takes 0.779× as long and uses 0.779× the energy.",
        "b is a straggler",
        "governor (powersave, against performance)",
        "runs 2.84× as fast with 4 GPUs as with 1 (95% interval 2.79 to 2.89): 71% efficiency",
        "ncf on a: wall time falls into two groups",
        "| Framework | Model | GPUs |",
        "| Time per batch (ms) | Reported samples/s |",
        "| matmul | train.py:5 | 900 | 5.00 | 5.00 |",
        "CUDA out of memory",
        "seed 7",
    ):
        assert expected in text


def test_the_specs_own_metrics_lead_and_training_to_a_target_compares_by_its_totals(run):
    for optimiser, centre in (("sgd", 20), ("adam", 10)):
        run.series(
            "w",
            noisy(centre),
            params={"optimiser": optimiser},
            watts={"cpu": 50},
            each=lambda wall: {"reported": {"to_target": wall, "samples": round(wall * 100)}},
        )
    for case in run.record["cases"]:
        case["metrics"] = {"to_target": {"unit": "s", "better": "lower"}}
    run.save()
    text = said(run)
    assert "Case to_target (s)" in text
    assert re.search(
        r"sgd has (\S+) the to_target of optimiser=adam for w\. In the whole process it takes \1 "
        r"as long and uses \1 the energy\.",
        text,
    )


def test_names_stay_text_in_every_format(run, tmp_path):
    for name in NAMES:
        run.series(name, [1, 2], host=name, params={name: name}, phases=[phase(name, 0, 1)])
    run.trial("x", 1, status="failed", error=NAMES[0], stderr="```\n</pre><script>\n")
    assert report(run.folder, "--latex", tmp_path / "t.tex").exit_code == 0

    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(
        (run.folder / "report.md").read_text()
    )
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text"}
    assert set(NAMES) <= {child.content for child in inline}
    assert "```\n</pre><script>\n" in [token.content for token in tokens if token.type == "fence"]

    with (run.folder / "trials.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["workload"] for row in rows} == {*NAMES, "x", "'=1+1"} - {"=1+1"}
    assert "'=1+1/wall_s" in rows[0]

    latex = (tmp_path / "t.tex").read_text()
    assert r"1. \$\_\&\%\#\{\}\textasciitilde{}\textasciicircum{} & " in latex
    assert r"{[}x{]}(y) {*}z{*} `t` \textbackslash{} & " in latex
    assert r"a\textbar{}b & " in latex


def test_rebuilding_gives_the_same_bytes(run):
    run.series("w", noisy(10), each=lambda wall: training(wall, {"cpu": 50}))
    write_all(run.folder)
    files = [
        run.folder / name for name in ("trials.csv", "summary.json", "report.md", "report.html")
    ]
    before = [path.read_bytes() for path in files]
    for path in files:
        path.unlink()
    assert report(run.folder).exit_code == 0
    assert [path.read_bytes() for path in files] == before


def test_several_runs_get_a_joint_report_that_warns_of_unlike_specs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [RunBuilder(tmp_path / str(steps), vars={"steps": steps}) for steps in (10, 20)]
    for run in runs:
        run.series("w", noisy(run.record["spec"]["vars"]["steps"]))
    assert "run 2 differ from those of run 1" in report(*(run.folder for run in runs)).output
    records = json.loads((tmp_path / "rigbench-report/summary.json").read_text())
    assert [(record["run"], record["n"]) for record in records] == [("10", 10), ("20", 10)]
    assert all((run.folder / "report.html").exists() for run in runs)


def test_a_folder_that_is_no_run_exits_2(tmp_path):
    result = report(tmp_path)
    assert (result.exit_code, "is not a run" in result.output) == (2, True)
