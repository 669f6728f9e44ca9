"""A meter that the inventory names, on a real Slurm."""

import json

import pytest

from tests.support.slurm import LOGIN

pytestmark = [pytest.mark.slow, pytest.mark.cluster, pytest.mark.exhaustive]
METER = {
    "type": "command",
    "command": "echo $((${SLURMD_NODENAME#n} * 100 + $(printenv RIGBENCH_METER_PASSWORD | wc -L)))",
    "password": "hunter2-pdu",
    "refresh": 0.2,
}


def test_each_node_reads_its_own_and_no_file_keeps_the_password(slurm):
    with slurm.lab(variables={"rigbench_meters": [METER]}) as lab:
        lab.spec({"name": "w", "nodes": 2, "command": "env; sleep 2"})
        lab.rigbench("run", "spec.yml")
        [job] = lab.trials()
        watts = job["metrics"]["node_energy_j"] / job["metrics"]["wall_s"]
        assert watts == pytest.approx(111 + 211, rel=0.02)
        report = json.loads(lab.rigbench("doctor", "-i", "lab.yml", "--json"))[LOGIN]
        assert any("11 W" in finding["detail"] for finding in report["findings"])
        files = (file for file in lab.folder.rglob("*") if file.is_file())
        assert [file.name for file in files if b"hunter2-pdu" in file.read_bytes()] == ["lab.yml"]
