"""An image in a job on several nodes, and under Slurm."""

from contextlib import closing

import pytest

from rigbench.runtimes.runtime import RUNTIME_VARIABLE
from tests.support.apptainer import host_path
from tests.support.nodes import Nodes
from tests.support.slurm import Slurm

pytestmark = [pytest.mark.slow, pytest.mark.cluster]
RANK = "cat own.txt $RIGBENCH_HOSTFILE; echo $RIGBENCH_NODE_RANK of $RIGBENCH_NODES"


@pytest.mark.exhaustive
def test_two_nodes_pull_once_and_each_rank_knows_its_place(registry, tmp_path):
    with closing(Nodes(tmp_path)) as nodes:
        for env in nodes.env.values():
            env.update({RUNTIME_VARIABLE: "apptainer", "HOME": str(tmp_path)})
        nodes.write({"nodes": 2, "image": registry.name, "command": RANK})
        nodes.finish()
        [job] = nodes.trials()
        for rank in "01":
            said = (nodes.folder_of(job) / "nodes" / rank / "stdout.log").read_text()
            assert said == f"own\n127.0.0.1\n127.0.0.2\n{rank} of 2\n"
    assert job["image"]["name"] == registry.name
    assert len(list(tmp_path.glob("home/images/*"))) == 1


def test_a_batch_job_finds_apptainer_through_its_prologue(registry, small_image):
    with Slurm() as slurm, slurm.lab(prologue=f"export PATH=$PATH:{host_path()}") as lab:
        lab.spec({"name": "w", "nodes": 2, "image": registry.name, "command": RANK})
        lab.rigbench("run", "spec.yml")
        [job] = lab.trials()
        assert (job["status"], job["image"]["digest"]) == ("ok", small_image.digest)
        [last] = lab.latest.glob("hosts/*/trials/*/nodes/1/stdout.log")
        assert last.read_text().startswith("own\n") and last.read_text().endswith("1 of 2\n")
