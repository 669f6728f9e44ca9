"""A site's script in place of the real Apptainer."""

import os
import sys

import pytest

from rigbench.errors import RigbenchError
from tests.support.apptainer import find_apptainer

pytestmark = [pytest.mark.slow, pytest.mark.cluster]


@pytest.fixture
def wrap(monkeypatch, tmp_path):
    real = os.path.realpath(find_apptainer())
    (folder := tmp_path / "site").mkdir()
    monkeypatch.setenv("REAL", real)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}:{os.path.dirname(real)}")

    def wrap(script):
        (folder / "apptainer").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "apptainer").chmod(0o755)

    return wrap


def test_one_that_talks_logs_and_adds_options_changes_no_output(
    run, wrap, small_image, monkeypatch, tmp_path
):
    monkeypatch.setenv("SITE_LOG", str(log := tmp_path / "log"))
    wrap(
        """exec 3>>"$SITE_LOG"; echo "$*" >&3; echo Welcome; echo Notice >&2
        [ "$1" = exec ] && shift && set -- exec --env SITE=ours "$@"
        "$REAL" "$@"; code=$?; echo Goodbye; exit $code"""
    )
    image = f"docker-archive:{small_image.save(tmp_path / 'own.tar')}"
    command = "cat own.txt; echo $SITE $ENTERED $SITE_LOG $TOKEN; echo bad >&2; exit 3"
    trial = run(command, image=image, secrets={"TOKEN": "hf_s3cretvalue"})
    assert (trial["stdout"], trial["stderr"]) == ("own\nours yes ***\n", "bad\n")
    assert trial["exit_code"] == 3 and "left_processes" not in trial["flags"]
    assert trial["image"]["runtime"].startswith("Apptainer 1.")
    assert "--cleanenv" in log.read_text() and "s3cret" not in log.read_text()


def test_its_faults_before_any_trial_are_told(prepare, wrap, images, monkeypatch, tmp_path):
    monkeypatch.setattr("rigbench.runtimes.apptainer.program.START_S", 0.2)
    version = '[ "$1" = --version ] && echo apptainer version 1 && exit; '
    for script, image, why in [
        ("echo load a module first", images / "python", "says 'load a module first'"),
        (version + "echo denied >&2; exit 1", images / "python", "cannot run the image .*: denied"),
        (version + "exit 0", images / "python", "ended without running the shell"),
        (version + "sleep 300", images / "python", "apptainer hung for 0.2 s"),
        (version + "exit 0", "a:1", "cannot pull the image a:1: .* made no file"),
    ]:
        wrap(script)
        with pytest.raises(RigbenchError, match=why):
            prepare(str(image), tmp_path / "cache")


def test_its_faults_at_a_trial_fail_that_with_the_reason(run, wrap, images, monkeypatch):
    monkeypatch.setattr("rigbench.runtimes.apptainer.launcher._ADOPTION_S", 0.2)
    assert run("true", image=images / "python")["status"] == "ok"
    closing = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    for script, why in [
        ("echo over quota >&2; exit 1", "could not be started: over quota"),
        ('shift; exec "$REAL" exec --pid "$@"', "without --pid"),
        (f'exec {sys.executable} -c "{closing}" "$REAL" "$@"', "descriptors 7 and 8"),
    ]:
        wrap(script)
        trial = run("true", image=images / "python")
        assert trial["status"] == "failed" and why in trial["error"], trial["error"]
