"""An amended run on two SSH hosts, through the command line and the playbook."""

import pytest

pytestmark = pytest.mark.slow


def test_a_host_that_is_left_out_counts_no_outdated_trial_and_catches_up(lab):
    lab.add_host("a")
    lab.add_host("b")
    lab.write("job.sh", "echo old")
    kept = {"name": "kept", "files": ["job.sh"], "command": "sh job.sh"}
    lab.spec(kept, {"name": "typo", "command": "ehco old"})
    lab.rigbench("run", "spec.yml", expect=1)

    lab.write("job.sh", "echo new")
    lab.spec(kept, {"name": "typo", "command": "echo new"})
    output = lab.rigbench("run", "--resume", "latest", "--amend", "-l", "a")
    assert "Runs again 1 case (command changed): typo." in output
    assert "an earlier version of job.sh: kept." in " ".join(output.split())
    assert lab.outcomes() == {"a": "ok", "b": "pending"}
    assert [trial["workload"] for trial in lab.trials("b")] == ["kept"]

    lab.playbook("-e", "rigbench_resume=latest")
    assert lab.outcomes() == {"a": "ok", "b": "ok"}
    assert [lab.stdout(trial) for trial in lab.trials()] == ["old\n", "new\n"] * 2
