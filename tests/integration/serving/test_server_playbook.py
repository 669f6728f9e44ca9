"""A server under load, through the playbook, on a host with a bare Python 3.9 and no root."""

import pytest

from tests.support import chat_server
from tests.support.nvml import SimulatedNvml
from tests.support.sshd import UID
from tests.support.waiting import is_alive

KEY = "sk-0123456789abcdef"


@pytest.mark.slow
@pytest.mark.parametrize("become", [True, pytest.param(False, marks=pytest.mark.exhaustive)])
def test_a_power_sweep_on_one_launch_gives_the_gpus_energy_per_token(lab, become):
    nvml = SimulatedNvml(lab.folder / "nvml", watts=[100, 250])
    lab.add_host("a", unprivileged=True, env=nvml.env, api_key=KEY, ansible_become=become)
    python, log = lab.hosts["a"]["ansible_python_interpreter"], lab.marks / "truth.jsonl"
    server = f"{python} chat_server.py --log {log} --key OPENAI_API_KEY"
    lab.spec(
        {
            "name": "chat",
            "files": [chat_server.__file__],
            "secrets": {"OPENAI_API_KEY": "api_key"},
            "gpu_ids": [1],
            "matrix": {"gpu_power_limit": [260, 300]},
            "server": {"command": f"echo $OPENAI_API_KEY $CUDA_VISIBLE_DEVICES; {server}"},
            "load": {"concurrency": 4, "output_tokens": 16, "duration": 3},
        }
    )
    lab.playbook()

    [launch] = chat_server.logged(log, "launch")
    assert log.stat().st_uid == UID and not is_alive(launch["pid"])
    assert len(lab.trials()) == 2 and nvml.gpus[1].limit_mw == 300_000
    for trial in lab.trials():
        metrics = trial["metrics"]
        truth_j = 250 / metrics["tokens_per_second"]
        assert metrics["energy_per_token_j"] == pytest.approx(truth_j, rel=0.02)
        assert metrics["failed_requests"] == 0 and "gpu_busy" not in trial["flags"]
        [said] = lab.latest.rglob(f"{trial['id']}/server/stdout.log")
        assert nvml.gpus[1].uuid in said.read_text()
    stored = (file for file in lab.latest.rglob("*") if file.is_file())
    assert not any(KEY.encode() in file.read_bytes() for file in stored)
