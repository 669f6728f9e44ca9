"""What goes wrong around a trial fails or flags that trial, and the host's run goes on."""

from tests.support.nvml import SimulatedNvml


def test_a_fault_around_a_trial_costs_that_trial_and_is_no_success(lab):
    nvml = SimulatedNvml(lab.folder / "nvml")
    lab.env |= nvml.env

    def at_first(name, then, otherwise=":"):
        mark = lab.marks / name
        return f"echo >> {mark}; if [ $(wc -l < {mark}) = 1 ]; then {then}; else {otherwise}; fi"

    # The workload's stdout is a pipe, so it finds the trial's folder by the agent's layout.
    folder = f"$(echo {lab.env['RIGBENCH_HOME']}/hosts/*/runs/*/partial)"
    limit = nvml.gpus[0].__class__.limit_mw.offset + 8  # After the state's two numbers.
    unset = f"dd if=/dev/zero of=$SIMULATED_NVML bs=1 seek={limit} count=1 conv=notrunc"
    lab.spec(
        {"name": "cold", "command": at_first("cold", "exit 3"), "warmup": 1},
        {
            "name": "twice",
            "command": at_first("twice", "exit 3", at_first("again", "exit 4")),
            "warmup": 1,
        },
        {
            "name": "slow",
            "command": at_first("slow", "echo speed 1", "echo speed 9"),
            "warmup": 1,
            "metrics": {"speed": {"pattern": r"speed (\d+)", "min": 5}},
        },
        {"name": "vandal", "command": at_first("vandal", f"mkdir -p {folder}/trial.json/x")},
        {"name": "logless", "command": at_first("logless", f"rm -r {folder}")},
        {"name": "untuned", "command": at_first("untuned", unset), "gpu_power_limit": 200},
        repetitions=2,
    )
    lab.rigbench("run", "spec.yml", "-e", "ansible_become=false", expect=1)

    trials = {(trial["workload"], trial["repetition"]): trial for trial in lab.trials()}
    errors = {name: t["error"] for (name, _), t in trials.items() if t["status"] != "ok"}
    assert len(trials) == 12
    assert all(trial["status"] == "ok" for (_, number), trial in trials.items() if number == 2)
    assert sorted(errors) == ["logless", "twice", "vandal"]

    def flagged(flag):
        return {key: t["flag_details"][flag] for key, t in trials.items() if flag in t["flags"]}

    assert sorted(flagged("warmup_failed")) == [("cold", 1), ("twice", 2)]
    assert "exited with code 3" in flagged("warmup_failed")["cold", 1]
    assert list(flagged("gpu_limit_changed")) == [("untuned", 1)]
    assert "from 200 to 199.936 W" in flagged("gpu_limit_changed")["untuned", 1]
    assert nvml.gpus[0].limit_mw == 300_000
