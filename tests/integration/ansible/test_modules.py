"""Our modules and roles in someone else's playbook, and the commands built on them."""

import json
import re

import pytest

from rigbench.linux.lock import HostLock
from tests.support.lab import ROOT
from tests.support.marks import exhaustive
from tests.support.rapl import SimulatedRapl
from tests.unit.release.surface import MODULES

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
THEIR_MODULE = """#!/usr/bin/python
from ansible.module_utils.basic import AnsibleModule
module = AnsibleModule({"word": {}})
module.exit_json(theirs=module.params["word"])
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


def test_the_collection_needs_no_step_and_leaves_the_runs_folder_in_a_variable(lab):
    lab.add_host("a")
    lab.add_host("b")
    lab.spec({"name": "w", "command": "true"})
    playbook = re.sub("rigbench_(?=facts:|measure:)", "rigbench.lab.", THEIR_PLAYBOOK)
    later = "    - copy: {content: '{{ rigbench_run }}', dest: '{{ marks }}/{{ label }}'}\n"
    lab.write("theirs.yml", playbook.replace(": experiment", ": rigbench.lab.experiment") + later)
    output = lab.run([lab.bin / "ansible-playbook", "-i", "lab.yml", "theirs.yml"])
    assert lab.outcomes() == {"a": "ok", "b": "ok"}
    assert lab.mark_lines("a") == lab.mark_lines("b") == [str(lab.latest.resolve())]
    assert output.count("Ctrl-C ends only Ansible") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder", ["library", exhaustive("roles/theirs/library"), exhaustive("elsewhere")]
)
def test_a_users_own_module_wins_over_ours_of_the_same_name(lab, folder):
    modules = [*ROOT.glob("library/*.py"), *ROOT.glob("plugins/modules/*.py")]
    tasks = []
    for name in {module.stem for module in modules}:
        lab.write(f"{folder}/{name}.py", THEIR_MODULE)
        tasks.append(
            {name: {"word": name}, "register": "r", "failed_when": f"r.theirs != '{name}'"}
        )
    tasks.append({"cpu_governor": {"word": "later"}, "async": 60, "poll": 1})
    tasks.append({"rigbench.lab.facts": {}})
    lab.write("roles/theirs/tasks/main.yml", json.dumps(tasks))
    lab.write("theirs.yml", "[{hosts: localhost, gather_facts: false, roles: [theirs]}]")
    lab.env["ANSIBLE_LIBRARY"] = str(lab.cwd / "elsewhere")
    lab.env["ANSIBLE_ASYNC_DIR"] = str(lab.folder / "async")
    assert f"ok={len(tasks)} " in lab.run(with_our_paths(lab, "ansible-playbook theirs.yml"))


def test_the_short_name_of_a_module_with_no_code_reaches_its_action(lab):
    row = {"__mine_outcome": {"state": "skipped", "detail": "not today"}}
    tasks = [{"provision_report": None, "vars": row}]
    lab.write("theirs.yml", json.dumps([{"hosts": "localhost", "gather_facts": 0, "tasks": tasks}]))
    assert "mine  skipped  not today" in lab.run(with_our_paths(lab, "ansible-playbook theirs.yml"))


def test_every_module_is_documented(lab):
    names = [f"rigbench.lab.{file.stem}" for file in ROOT.glob("plugins/modules/*.py")]
    short = [file.stem for file in ROOT.glob("library/*.py")]
    asked = " ".join(names + short)
    docs = json.loads(lab.run(with_our_paths(lab, f"ansible-doc --json {asked}")))
    assert sorted(docs) == sorted(names + short)
    assert all(doc["doc"]["short_description"] for doc in docs.values())
    # The others are the roles' own, and not part of the public surface.
    assert sorted(short) == MODULES.split()
    promised = (ROOT / "docs/commands.md").read_text()
    for name in (*short, *(f"rigbench.lab.{name.removeprefix('rigbench_')}" for name in short)):
        assert f"`{name}`" in promised
        assert docs[name]["examples"]


def test_only_the_lack_of_any_inventory_means_this_machine(lab):
    lab.spec({"name": "w", "command": "true"})
    site = [lab.bin / "ansible-playbook", "rigbench.lab.site", "-e", "experiment=spec.yml"]
    assert "no hosts matched" in lab.run([*site, "-i", "mistyped.yml"])
    assert not (lab.cwd / "results").exists()
    lab.run([*site, "-e", "detach=true"])
    lab.rigbench("run", "--resume", "latest")
    assert lab.outcomes() == {"localhost": "ok"}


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
