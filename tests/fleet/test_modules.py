"""Our modules and roles in someone else's playbook, and the commands built on them."""

import json

import pytest

from rigbench.host.lock import HostLock
from tests.support.lab import ROOT
from tests.support.rapl import SimulatedRapl

THEIR_PLAYBOOK = """
- hosts: all
  gather_facts: false
  tasks:
    - rigbench_facts:
    - rigbench_measure:
        cmd: echo "$WORD" $(pwd); touch {{ marks }}/ran; sleep 0.2
        env: {WORD: !unsafe "{{ text }}"}
        chdir: /usr
        dest: kept
      register: good
    - rigbench_measure:
        argv: [sh, -c, "exit 7"]
      register: bad
      ignore_errors: true
    - assert:
        that:
          - ansible_facts.rigbench.hardware.cpu_threads > 0
          - good.stdout == '{' ~ '{ text }' ~ '} /usr'
          - good.metrics.wall_s >= 0.2
          - bad is failed and bad.exit_code == 7
      when: not ansible_check_mode
    - include_role: {name: experiment}
      vars: {rigbench_experiment: spec.yml}
"""


def with_our_paths(lab, command):
    return ["sh", "-c", f'PATH="{lab.bin}:$PATH"; eval "$(rigbench env)" && {command}']


def test_another_playbook_uses_our_modules_and_roles_after_one_step(lab):
    lab.add_host("a")
    lab.spec({"name": "w", "command": "true"})
    lab.write("theirs.yml", THEIR_PLAYBOOK)
    lab.run(with_our_paths(lab, "ansible-playbook -i lab.yml theirs.yml --check"))
    assert not (lab.marks / "ran").exists()
    lab.run(with_our_paths(lab, "ansible-playbook -i lab.yml theirs.yml"))
    assert (lab.cwd / "kept/a/samples.csv").exists()
    assert lab.outcomes() == {"a": "ok"}


def test_every_module_is_documented(lab):
    names = [file.stem for file in (ROOT / "library").glob("*.py")]
    docs = json.loads(lab.run(with_our_paths(lab, f"ansible-doc --json {' '.join(names)}")))
    assert sorted(docs) == sorted(names)
    assert all(doc["doc"]["short_description"] for doc in docs.values())
    # The others are the roles' own, and not part of the public surface.
    promised = (ROOT / "docs/commands.md").read_text()
    public = [name for name in names if f"`{name}`" in promised]
    assert len(public) == 6
    assert all(docs[name]["examples"] for name in public)


def test_doctor_speaks_for_each_host(lab):
    with SimulatedRapl(lab.folder / "sys") as rapl:
        lab.add_host("server", env=rapl.env)
        lab.add_host("vm", env={"RIGBENCH_SYSFS": str(lab.marks)})
        lab.add_host("gone", ansible_port=1)
        hosts = json.loads(lab.rigbench("doctor", "-i", "lab.yml", "--json", expect=1))
    assert hosts["server"]["facts"]["energy_parts"] == ["cpu", "dram"]
    assert "cpu" not in hosts["vm"]["facts"]["energy_parts"]
    assert any(f["state"] == "missing" and f["fix"] for f in hosts["vm"]["findings"])
    assert "refused" in hosts["gone"]["error"]


def test_the_users_configuration_and_further_options_are_honoured(lab):
    lab.add_host("a")
    lab.add_host("b")
    lab.write("ansible.cfg", "[defaults]\ninventory = lab.yml\n")
    lab.write("own.yml", "workloads: [{name: w, command: 'echo {{ host.word }}'}]")
    lab.rigbench("run", "own.yml", "-r", "1", "-e", "word=hello", "--", "--limit", "b")
    assert [(trial["host"], lab.stdout(trial)) for trial in lab.trials()] == [("b", "hello\n")]


@pytest.mark.parametrize("handed_down", ["ancestry", "token"])
def test_the_locks_holder_can_run_rigbench(lab, handed_down):
    lab.spec({"name": "w", "command": "true"})
    run = lab.rigbench_command("run", "spec.yml")
    if handed_down == "ancestry":
        lab.run(["flock", lab.env["RIGBENCH_LOCK"], *run])
    else:
        lab.add_host("a", rigbench_lock=str(lab.folder / "lock"))
        with HostLock("a job", lab.folder / "lock") as lock:
            lab.env["RIGBENCH_LOCK_TOKEN"] = lock.token
            lab.rigbench("run", "spec.yml")
    assert [trial["status"] for trial in lab.trials()] == ["ok"]
