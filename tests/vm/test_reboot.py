import json

import pytest

from tests.support.vm import VirtualMachine, requires_guest
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.vm, pytest.mark.slow, pytest.mark.timeout(1800), requires_guest]

HOLDS_THE_SECOND_RUN = "echo >> ~/runs; [ $(wc -l < ~/runs) != 2 ] || sleep 3000"


def test_resume_after_a_reboot_runs_only_what_is_missing(tmp_path):
    spec = tmp_path / "x.yml"
    workloads = [{"name": "w", "command": HOLDS_THE_SECOND_RUN}]
    spec.write_text(json.dumps({"repetitions": 3, "warmup": 0, "workloads": workloads}))
    options = ["--tags", "experiment", "-e", f"experiment={spec}", "-e", f"results_dir={tmp_path}"]
    with VirtualMachine(tmp_path / "vm") as guest:

        def runs():
            return guest.run("cat /home/bench/runs", check=False).count("\n")

        assert guest.playbook(*options, "-e", "detach=true").returncode == 0
        wait_until(lambda: runs() == 2, "the second trial is under way", 600)
        guest.reboot()
        assert guest.playbook(*options, "-e", "resume=latest").returncode == 0
        assert runs() == 4
    files = tmp_path.glob("x/latest/hosts/guest/trials/*/trial.json")
    trials = [json.loads(file.read_text()) for file in files]
    # The interrupted attempt is on record as cancelled, if the shutdown left time for that.
    kept = sorted((t["repetition"], t["status"]) for t in trials if t["status"] != "cancelled")
    assert kept == [(1, "ok"), (2, "ok"), (3, "ok")]
