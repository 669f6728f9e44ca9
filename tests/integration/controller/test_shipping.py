"""What `files:` ships."""

from rigbench.controller import planning


def test_a_folder_is_shipped_without_the_runs_own_log_and_results(lab):
    lab.write("train.py", "")
    lab.spec({"name": "w", "files": ["."], "command": "find . -type f | sort"})
    command = lab.rigbench_command("run", "spec.yml", "-o", "out/results")
    lab.run(
        ["bash", "-c", 'set -o pipefail; "$@" 2> errors.log | cat | tee run.log', "-", *command]
    )
    [log] = lab.cwd.glob("out/results/x/latest/hosts/*/trials/*/stdout.log")
    assert log.read_text().split() == ["./spec.yml", "./train.py"]
    resume = planning.Choices(resume=str(log.parents[4]))
    assert planning.plan(resume, {"localhost": {}}, (), with_secrets=False).resumed
