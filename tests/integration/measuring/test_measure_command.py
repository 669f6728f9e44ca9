import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.rapl import SimulatedRapl
from tests.support.trials import measure, python, rigbench
from tests.support.waiting import is_alive

MEASURE = [sys.executable, "-m", "rigbench", "measure"]


def test_the_summary_gives_the_spread_and_each_reason_once(tmp_path):
    done = rigbench(
        "measure", "-r", "3", "--json", "t.json", "--", "echo", "unseen-" + "x" * 80, cwd=tmp_path
    )
    trials = json.loads((tmp_path / "t.json").read_text())
    assert done.returncode == 0
    assert [(t["format"], t["repetition"], t["status"]) for t in trials] == [
        (1, n, "ok") for n in (1, 2, 3)
    ]
    assert done.stdout.count("RAPL") == 1
    assert "x" * 80 not in done.stdout
    row = next(line.split() for line in done.stdout.splitlines() if "peak memory (MiB)" in line)
    peaks = [trial["metrics"]["peak_memory_bytes"] / 2**20 for trial in trials]
    mean, _, least, most = map(float, row[3:])
    assert (mean, least, most) == pytest.approx((sum(peaks) / 3, min(peaks), max(peaks)), rel=1e-3)


def test_energy_phases_and_reports_are_shown(sysfs, tmp_path):
    source = (
        "import rigbench as r, time\nwith r.phase('train'): time.sleep(0.1); r.metric('samples', 5)"
    )
    with SimulatedRapl(sysfs):
        shown = rigbench("measure", "--", *python(source), cwd=tmp_path).stdout
    work, whole = shown.split("The whole process")
    for label in ("The work: the train phase", "samples/s", "energy per sample (J)"):
        assert (label in work, label in whole) == (True, False)
    for label in ("start-up", "CPU energy (J)", "CPU + DRAM", "Reported"):
        assert label in whole


def test_a_failed_trial_is_shown_and_enters_no_mean(tmp_path):
    script = "[ -e again ] && { echo 'it broke' >&2; exit 3; }; touch again"
    done = rigbench("measure", "-r", "2", "--", script, cwd=tmp_path)
    assert done.returncode == 1
    assert "1 of 2 trials ok" in done.stdout
    assert "exited with code 3" in done.stdout
    assert "| it broke" in done.stdout
    assert " sd " not in done.stdout


def test_a_log_that_cannot_be_written_keeps_the_finished_trials(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    script = "[ -e again ] && head -c 2000000 /dev/zero; touch again"
    arguments = ("measure", "-r", "3", "--json", "-", "--", script)
    done = rigbench(*arguments, cwd=tmp_path, preexec_fn=limit_files)
    assert done.returncode == 1
    assert [trial["status"] for trial in json.loads(done.stdout)] == ["ok", "failed"]
    assert "File too large" in json.loads(done.stdout)[1]["error"]


def test_output_is_live_and_an_interrupt_keeps_the_records(tmp_path):
    source = "import os, time; print(os.getpid()); time.sleep(300)"
    command = [*MEASURE, "-r", "5", "--show-output", "--json", "t.json", "--", *python(source)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as measuring:
        pid = measuring.stdout.readline()
        measuring.send_signal(signal.SIGTERM)
        measuring.communicate()
    assert measuring.returncode == 130
    assert not is_alive(pid)
    assert [t["status"] for t in json.loads((tmp_path / "t.json").read_text())] == ["cancelled"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a command"),
        (["-r", "0", "true"], "--repetitions"),
        (["--interval", "0", "true"], "from 0.001"),
        (["--interval", "nan", "true"], "from 0.001"),
        (["--interval", "soon", "true"], "expected seconds"),
        (["--json", "no/such.json", "true"], "there is no folder no"),
        (["--json", ".", "true"], "is a folder"),
    ],
)
def test_bad_arguments_exit_2(tmp_path, arguments, message):
    done = rigbench("measure", *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_decimal_comma_locale_changes_nothing(sysfs, tmp_path):
    built = shutil.which("localedef") and subprocess.run(
        ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], capture_output=True
    )
    if not built or built.returncode:
        pytest.skip("needs the sources of locales (Debian's `locales`)")
    script = "/usr/bin/printf 'metric loss %.2f\\n' 0,25 | tee said > \"$RIGBENCH_EVENTS\""
    with SimulatedRapl(sysfs):
        env = {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE"}
        trial = measure(tmp_path, env, script + "; sleep 0,3", "--interval", "0,05")
    assert (tmp_path / "said").read_text() == "metric loss 0,25\n"
    assert trial["reported"] == {"loss": 0.25}
    assert trial["metrics"]["cpu_energy_j"] == pytest.approx(
        200 * trial["metrics"]["wall_s"], rel=0.1
    )


def test_it_starts_without_the_heavy_libraries(tmp_path):
    done = rigbench(
        "measure", "-r", "2", "true", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "rigbench" in loaded
    assert not loaded & {
        "ansible",
        "ansible_runner",
        "numpy",
        "scipy",
        "jinja2",
        "yaml",
        "pydantic",
        "docker",
    }


def test_records_or_a_summary_that_cannot_be_written_are_a_failure(tmp_path):
    done = rigbench("measure", "--json", "/dev/full", "true", cwd=tmp_path)
    assert done.returncode == 1 and "peak memory" in done.stdout
    assert "the records were not saved, as /dev/full" in done.stderr
    for output, code in (("> /dev/full", 1), (">&-", 2)):
        command = ["sh", "-c", f'"$@" --json - true {output}', "sh", *MEASURE]
        buffered = {**os.environ, "PYTHONUNBUFFERED": ""}
        done = subprocess.run(command, capture_output=True, text=True, env=buffered)
        assert done.returncode == code and "Exception" not in done.stderr
    with subprocess.Popen([*MEASURE, "true"], stdout=subprocess.PIPE) as measuring:
        measuring.stdout.close()
    assert measuring.returncode == 1
