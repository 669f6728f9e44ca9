"""Under `delegate_to`, the trials run once, on the delegate."""

import json

import pytest

from tests.support.waiting import wait_until


def play(lab, *options):
    command = 'PATH="$0:$PATH"; eval "$(rigbench env)" && ansible-playbook -i lab.yml play.yml "$@"'
    return lab.run(["sh", "-c", command, lab.bin, *options])


@pytest.fixture
def delegating(lab):
    """Both hosts keep their journals in one place, as hosts with default settings do."""
    home = lab.add_host("a")
    lab.add_host(
        "b", **{key: lab.hosts["a"][key] for key in ("rigbench_home", "rigbench_root_home")}
    )
    wait = f"cd {lab.marks}; echo >> runs; until [ -e gate ]; do sleep 0.1; done"
    lab.spec({"name": "w", "command": f"{wait}; echo $SSH_CONNECTION"})
    task = {"import_role": {"name": "experiment"}, "delegate_to": "b"}
    variables = {"rigbench_experiment": "spec.yml", "ansible_pipelining": True}
    plays = [{"hosts": "a", "gather_facts": False, "vars": variables, "tasks": [task]}]
    lab.write("play.yml", json.dumps(plays))
    play(lab, "-e", "rigbench_detach=true")
    lab.wait_for_mark("runs")
    return home


def test_a_run_goes_by_the_inventory_name_and_stays_with_its_delegate(lab, delegating):
    assert "its trials run on b" in lab.rigbench("cancel", expect=1)
    (lab.marks / "gate").touch()
    play(lab, "-e", "rigbench_resume=latest")
    [trial] = lab.trials("a")
    assert trial["host"] == lab.stored("hosts/a/host.json")["host"] == "a"
    assert lab.stdout(trial).split()[2] == lab.hosts["b"]["ansible_host"]
    assert (lab.outcomes(), len(lab.mark_lines("runs"))) == ({"a": "ok"}, 1)


@pytest.mark.slow
def test_a_journal_under_the_delegates_name_is_collected_and_not_run_again(lab, delegating):
    (lab.marks / "gate").touch()
    wait_until(lambda: not lab.agents(), "the agent has ended")
    [area] = delegating.glob("hosts/a.*")
    area.rename(area.with_stem("b"))
    record = lab.stored("run.json")
    del record["options"]["ran_on"]
    (lab.latest / "run.json").write_text(json.dumps(record))
    play(lab, "-e", "rigbench_resume=latest")
    assert (lab.outcomes(), len(lab.mark_lines("runs"))) == ({"a": "ok"}, 1)
