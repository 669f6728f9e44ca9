"""From an inventory with a vault, through Ansible, to a trial's node energy."""

import json
import subprocess
import threading

import pytest

from tests.support import bmc as ipmi_bmc
from tests.support import redfish
from tests.support.lab import ROOT
from tests.support.named_meters import command_lines

pytestmark = pytest.mark.slow

PLUG_PASSWORD = "7391046285"
SECRETS = (ipmi_bmc.PASSWORD, redfish.PASSWORD, PLUG_PASSWORD, "in-the-text")
VARIABLES = """
rigbench_meters:
  - type: ipmi
    host: "{{{{ bmc_address }}}}:{port}"
    user: monitor
    refresh: 0.2s
    password: {inline}
  - type: redfish
    url: {redfish[url]}
    ca_file: {redfish[ca_file]}
    user: monitor
    refresh: 0.2s
    password: "{{{{ lookup('env', 'BMC_PASSWORD') }}}}"
  - type: command
    command: echo $((RIGBENCH_METER_PASSWORD % 1000)) {{{{ vault_comment }}}}
    refresh: 0.2s
    password: "{{{{ vault_plug }}}}"
"""


def vault(lab, *arguments, text=None):
    command = [lab.bin / "ansible-vault", *arguments, "--vault-password-file", "key"]
    done = subprocess.run(
        command, input=text, cwd=lab.cwd, env=lab.env, text=True, capture_output=True, check=True
    )
    return done.stdout


@pytest.fixture
def bmcs(lab, ipmitool):
    """A host whose user is not root, with one meter of each type."""
    with ipmi_bmc.IpmiBmc(400) as first, redfish.RedfishBmc(410) as second:
        lab.add_host("node", unprivileged=True, bmc_address="127.0.0.1")
        lab.write("key", "open sesame")
        lab.env |= {"BMC_PASSWORD": redfish.PASSWORD, "ANSIBLE_VAULT_PASSWORD_FILE": "key"}
        inline = vault(lab, "encrypt_string", "--encrypt-vault-id=default", text=ipmi_bmc.PASSWORD)
        given = VARIABLES.format(port=first.port, inline=inline.strip(), redfish=second.entry)
        lab.write("host_vars/node/meters.yml", given)
        file = lab.write(
            "host_vars/node/vault.yml",
            f"{{vault_plug: {PLUG_PASSWORD}, vault_comment: '#in-the-text'}}",
        )
        vault(lab, "encrypt", "--encrypt-vault-id=default", file)
        yield first, second


def leaks(lab):
    files = (file for file in lab.folder.rglob("*") if file.is_file())
    return [file for file in files if any(s.encode() in file.read_bytes() for s in SECRETS)]


def test_a_run_measures_the_node_and_no_password_is_written_or_listed(lab, bmcs):
    lab.env |= {"ANSIBLE_KEEP_REMOTE_FILES": "1", "ANSIBLE_LOG_PATH": str(lab.folder / "log")}
    lab.spec({"name": "w", "command": "env; sleep 2"})
    listed, done = set(), threading.Event()

    def watch():
        while not done.wait(0.1):
            listed.update(command_lines())

    (watcher := threading.Thread(target=watch)).start()
    try:
        output = lab.playbook("-vvvv", "-e", "rigbench_pipelining=false")
    finally:
        done.set()
        watcher.join()
    [trial] = lab.trials()
    wall_s = trial["metrics"]["wall_s"]
    assert trial["metrics"]["node_energy_j"] == pytest.approx(400 * wall_s, rel=0.02)
    devices = {d["id"]: d["metrics"]["energy_j"] / wall_s for d in trial["devices"]}
    assert devices == pytest.approx({"ipmi": 400, "redfish-2": 410, "command-3": 285}, rel=0.02)
    assert "are not added" in output
    assert "RIGBENCH_" in lab.stdout(trial)
    assert any(f"-p {bmcs[0].port} " in line for line in listed)
    assert not [line for line in listed if any(secret in line for secret in SECRETS)]
    assert not leaks(lab)
    assert bmcs[0].logins == bmcs[0].logouts == 1


@pytest.mark.exhaustive
def test_the_doctor_shows_each_meters_watts_or_reason(lab, bmcs):
    bmcs[1].password = "another"
    output = " ".join(lab.rigbench("doctor", "-i", "lab.yml", "-vvvv").split())
    assert "IPMI at 127.0.0.1 reads 400 W" in output
    assert "redfish-2 gave no power reading: the BMC refused the login" in output
    assert "a command reads 285 W" in output
    assert not leaks(lab)


@pytest.mark.exhaustive
def test_a_dead_bmc_costs_only_its_figure(lab, bmcs):
    bmcs[0].fall_silent()
    lab.spec({"name": "w", "command": "sleep 1.5"})
    lab.rigbench("run", "spec.yml")
    [trial] = lab.trials()
    assert trial["status"] == "ok"
    assert trial["metrics"]["node_energy_j"] is None
    assert "the BMC did not answer" in trial["missing"]["node_energy_j"]
    assert not leaks(lab)


@pytest.mark.exhaustive
def test_on_the_controllers_machine_a_workload_does_not_inherit_the_password(lab):
    with redfish.RedfishBmc(410) as bmc:
        entry = bmc.entry | {"password": "{{ lookup('env', 'BMC_PASSWORD') }}", "refresh": 0.2}
        lab.env["BMC_PASSWORD"] = redfish.PASSWORD
        task = {"rigbench.lab.measure": {"cmd": "env; sleep 2", "dest": "kept"}}
        play = {"hosts": "localhost", "gather_facts": False, "tasks": [task]}
        lab.write("play.yml", json.dumps([play | {"vars": {"rigbench_meters": [entry]}}]))
        lab.env["ANSIBLE_COLLECTIONS_PATH"] = str(ROOT / "collections")
        lab.run([lab.bin / "ansible-playbook", "play.yml", "-vvvv"])
    metrics = json.loads((lab.cwd / "kept/localhost/trial.json").read_text())["metrics"]
    assert metrics["node_energy_j"] == pytest.approx(410 * metrics["wall_s"], rel=0.02)
    assert not leaks(lab)


@pytest.mark.exhaustive
def test_a_delegated_task_reads_the_delegates_meter(lab):
    meter = {"type": "command", "command": "echo {{ watts }}", "refresh": 0.2}
    shared = {"ansible_connection": "local", "rigbench_meters": [meter]}
    hosts = {"a": {"watts": 111}, "b": {"watts": 222}}
    lab.write("lab.yml", json.dumps({"all": {"vars": shared, "hosts": hosts}}))
    task = {"rigbench.lab.measure": {"cmd": "sleep 2", "dest": "kept"}, "delegate_to": "b"}
    lab.write("play.yml", json.dumps([{"hosts": "a", "gather_facts": False, "tasks": [task]}]))
    lab.env["ANSIBLE_COLLECTIONS_PATH"] = str(ROOT / "collections")
    lab.run([lab.bin / "ansible-playbook", "-i", "lab.yml", "play.yml"])
    metrics = json.loads((lab.cwd / "kept/b/trial.json").read_text())["metrics"]
    assert metrics["node_energy_j"] == pytest.approx(222 * metrics["wall_s"], rel=0.02)
