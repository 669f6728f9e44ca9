import json

import pytest

from rigbench.errors import InputError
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
        (lambda path: edit(path, metrics={"wall_s": "3"}), "metrics.wall_s is not a finite"),
        (
            lambda path: edit(path, metrics={"wall_s": float("nan")}),
            "metrics.wall_s is not a finite",
        ),
        (lambda path: edit(path, metrics={"wall_s": True}), "metrics.wall_s is not a finite"),
        (lambda path: edit(path, status="fine"), "status is not a known status"),
        (lambda path: edit(path, phases=[{"name": 1}]), "phases.0.name is not text"),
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


def test_the_tail_of_stderr_shows_a_progress_bars_last_state(run):
    run.trial("w", 1, stderr="x" * 100_000 + "\n10%\r50%\r99%\r\n\nBoom\n")
    assert read_run(run.folder).trials[0].stderr_tail(2) == "99%\nBoom"
