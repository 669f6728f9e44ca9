"""Each key's forms, and what a wrong one says."""

import os

import pytest

from rigbench.controller.resuming import differences
from rigbench.errors import InputError
from rigbench.model.plan import PlannedCase, ProcessSpec
from rigbench.spec.description import describe
from rigbench.spec.experiment import load, single_plan
from rigbench.spec.fields import Duration, key
from rigbench.spec.model import Spec, Workload


def test_the_smallest_spec_gets_every_default(plan):
    made = plan("workloads: [{name: a, command: true}]")
    (case,) = made.pop("cases")
    assert made == {
        "experiment": "spec",
        "repetitions": {"min": 5, "max": 5, "precision": None},
        "idle_s": 2,
        "interval_s": 0.1,
    }
    keys = PlannedCase.__annotations__ | ProcessSpec.__annotations__
    assert {*case} == {name for name, kind in keys.items() if "NotRequired" not in str(kind)}
    assert {name: value for name, value in case.items() if value} == {
        "case": case["case"],
        "workload": "a",
        "task": "train",
        "selected": True,
        "processes": [{"name": "main", "command": "true", "env": {}, "container": None}],
        "name": "main",
        "command": "true",
        "warmup": 1,
        "cooldown": {"seconds": 0, "below_c": None, "max_s": 600},
        "requires": {"gpus": 0, "max_gpus": None, "gpu_memory_bytes": 0, "docker": False},
        "tuning": {"governor": None, "gpu_power_limit": None, "gpu_clock_mhz": None},
        "parser": "auto",
    }


@pytest.mark.parametrize(
    ("line", "path", "expected"),
    [
        ("task: Train", "task", "train"),
        ("task: test", "task", "infer"),
        ("task: INFERENCE", "task", "infer"),
        (
            "command: [sleep, 0.10, '', null, a, a]",
            "command",
            ["sleep", "0.10", "", "null", "a", "a"],
        ),
        ("setup: [make, data]", "setup", ["make", "data"]),
        ("before: sync", "before", "sync"),
        (
            "env: {A: 3.10, B: no, C: '', D: , E: ' x'}",
            "env",
            dict(zip("ABCDE", ["3.10", "no", "", "", " x"])),
        ),
        ("secrets: HF_TOKEN", "secrets", {"HF_TOKEN": "HF_TOKEN"}),
        ("secrets: {A: vault_a, B: }", "secrets", {"A": "vault_a", "B": "B"}),
        ("gpus: All", "gpus", "all"),
        ("gpus: 0", "gpus", 0),
        ("gpu-ids: [2, GPU-ab12]", "gpu_ids", ["2", "GPU-ab12"]),
        ("gpu_ids: 2, 3", "gpus", 2),
        ("gpu_ids: 0", "gpu_ids", ["0"]),
        ("warmup: '0'", "warmup", 0),
        ("warmup: 2.0", "warmup", 2),
        ("timeout: 1.5h", "timeout_s", 5400),
        ("timeout: 1,5 H", "timeout_s", 5400),
        ("timeout: 1h30m", "timeout_s", 5400),
        ("timeout: 1:30:00", "timeout_s", 5400),
        ("timeout: 2 minutes", "timeout_s", 120),
        ("timeout: 500ms", "timeout_s", 0.5),
        ("timeout: 1e3", "timeout_s", 1000),
        ("cooldown: 90s", "cooldown.seconds", 90),
        ("cooldown: 2sec", "cooldown.seconds", 2),
        ("cooldown: 50 °C", "cooldown", {"seconds": 0, "below_c": 50, "max_s": 600}),
        (
            "cooldown: {pause: 1m, below: 45, max_wait: 5m}",
            "cooldown",
            {"seconds": 60, "below_c": 45, "max_s": 300},
        ),
        ("requires: {gpu_memory: 8 GiB}", "requires.gpu_memory_bytes", 8 * 2**30),
        ("requires: {gpu_memory: 8GB}", "requires.gpu_memory_bytes", 8 * 10**9),
        (
            "requires: {gpus: 2, docker: yes}",
            "requires",
            {"gpus": 2, "max_gpus": None, "gpu_memory_bytes": 0, "docker": True},
        ),
        ("requires: {max_gpus: 0}", "requires.max_gpus", 0),
        ("requires: {python: 3.10}", "requires.python", "3.10"),
        ("requires: {python: '3.9'}", "requires.python", "3.9"),
        ("governor: pe", "tuning.governor", "performance"),
        ("governor: PO", "tuning.governor", "powersave"),
        ("gpu_power_limit: 250 W", "tuning.gpu_power_limit", 250),
        ("gpu_power_limit: 62,5 %", "tuning.gpu_power_limit", "62.5%"),
        ("gpu_clock: 1.41GHz", "tuning.gpu_clock_mhz", 1410),
        ("monitors: [PCM, top, top]", "monitors", ["pcm", "top"]),
        ("artifacts: $RIGBENCH_OUT/*.pt", "artifacts", ["*.pt"]),
        ("profile: on", "profile", True),
        ("parser: Keras", "parser", "keras"),
        ("parser: none", "parser", "none"),
        (r"metrics: {loss: 'loss ([-+]?\d+)'}", "metrics.loss.pattern", r"loss ([-+]?\d+)"),
        (
            "metrics: {acc: {unit: '%', better: Higher, min: 0}}",
            "metrics.acc",
            {"pattern": None, "unit": "%", "better": "higher", "min": 0, "max": None},
        ),
        (
            "image: a/b:1.0\nvolumes: [/d:/data:ro, ~/e:/e:rw]",
            "container.volumes",
            ["/d:/data:ro", "~/e:/e"],
        ),
        (
            "image: a\ncontainer: {network: none, user: 1000:1000, shm_size: 1g, devices: /dev/x}",
            "container.options",
            {"network": "none", "user": "1000:1000", "shm_size": 2**30, "devices": ["/dev/x"]},
        ),
        (
            "image: a\ncontainer: {ulimits: {memlock: -1, nofile: [1, 2], core: '0:unlimited'}}",
            "container.options.ulimits",
            {"memlock": [-1, -1], "nofile": [1, 2], "core": [0, -1]},
        ),
        (
            "build: https://example.org/a.git#0012e34:x/y",
            "container.build",
            {
                "folder": None,
                "git": "https://example.org/a.git",
                "commit": "0012e34",
                "subfolder": "x/y",
                "dockerfile": None,
                "args": {},
            },
        ),
        (
            "build: {git: /srv/a, commit: 0012e34, args: {V: 3.10}}",
            "container.build.args",
            {"V": "3.10"},
        ),
    ],
)
def test_a_workloads_key_gives_what_the_writer_meant(cases, line, path, expected):
    (value,) = cases(line)
    for name in path.split("."):
        value = value[name]
    assert value == expected


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("comand: x", "unknown key 'comand' in a workload; did you mean 'command'?"),
        ("repetitions: 3", "belongs at the top"),
        ("zzz: 3", "choose from"),
        ("requires: {gpu_mem: 8GB}", "did you mean 'gpu_memory'?"),
        ("requires: {gpus:2}", "space after the colon"),
        ("requires: docker", "expected a map"),
        ("task: trian", "did you mean 'train'?"),
        ("command: ' '", "command: it is empty"),
        ("command: []", "command: it is empty"),
        ("command: {a: b}", "put quotes"),
        ("env: [A=1]", "expected a map"),
        ("env: {A=1}", "NAME: value"),
        ("env: {A: [1]}", "env.A: expected one value, not a list"),
        ("secrets: A\nenv: {A: 1}", "set in `env:` too"),
        ("gpus: many", "expected all, or a whole number"),
        ("gpus: 1.5", "whole number"),
        ("gpu_ids: [a]", "index or UUID"),
        ("gpu_ids: [0, 1]\ngpus: 1", "this picks 2, but gpus is 1"),
        ("warmup: -1", "from 0 to"),
        ("warmup: true", "whole number"),
        ("timeout: 0", "1ms or more"),
        ("timeout: 1:30", "such as 90s"),
        ("timeout: 1,500", "ambiguous; write 1500 or 1.500"),
        ("timeout: .inf", "timeout: expected"),
        ("timeout: 1e999", "timeout: expected"),
        ("cooldown: -1", "from 0 to"),
        ("cooldown: {max_wait: 1}", "add `below:`"),
        ("cooldown: {below: 120F}", "such as 50C"),
        ("requires: {gpu_memory: 8192}", "give '8192' a unit"),
        ("requires: {gpu_memory: 1e308TB}", "such as 8GiB"),
        ("requires: {gpus: 2, max_gpus: 1}", "no host"),
        ("requires: {python: 3.1}", "as '3.10'"),
        ("requires: {python: '>=3.10'}", "the oldest version that will do"),
        ("governor: perfomance", "did you mean 'performance'?"),
        ("gpu_power_limit: 0.7", "such as 70%"),
        ("gpu_clock: 1.4", "1400MHz"),
        ("monitors: sysstats", "did you mean 'sysstat'?"),
        ("artifacts: ../a", "must lie inside"),
        ("profile: maybe", "true or false"),
        ("parser: kears", "did you mean 'keras'?"),
        ("metrics: {a: '(x'}", "not a regular expression"),
        (r"metrics: {a: '(\d++)'}", "possessive"),
        ("metrics: {a: {min: 2, max: 1}}", "min (2) is above max (1)"),
        ("volumes: /a:/b", "add `image:` or `build:`"),
        ("volumes: /a\nimage: b", "HOST_PATH:/CONTAINER_PATH"),
        ("volumes: ./a:/a\nimage: b", "absolute path on the host"),
        ("image: mine.sif", "add this SIF to `files:`"),
        ("pip: numpy\nimage: b", "its own packages"),
        ("build: https://example.org/a\nimage: b", "either `image:` or `build:`"),
        ("build: {commit: a}", "either `folder:` or `git:`"),
        ("build: {git: a, subfolder: ../b}", "without .."),
        ("container: {ulimits: {nofile: [2, 1]}}\nimage: b", "[soft, hard]"),
    ],
)
def test_a_wrong_key_names_its_line_and_the_fix(refusal, one_workload, line, words):
    message = refusal(one_workload(line))
    assert message.startswith("spec.yml:2: ")
    assert words in message


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("repetitons: 3", "did you mean 'repetitions'?"),
        ("governor: pe", "belongs in a workload"),
        ("repetitions: 0", "from 1 to"),
        ("repetitions: {min: 3, max: 9}", "needs `precision:`"),
        ("repetitions: {min: 10, max: 9, precision: 1%}", "above max"),
        ("repetitions: {max: 9, precision: 2}", "such as 2%"),
        ("interval: 0", "1ms or more"),
        ("warmup: x", "whole number"),
        ("electricity: {price_per_kwh: -1}", "0 or more"),
        ("vars: [a]", "expected a map"),
        ("vars: {rate: 0,5}", "decimals with a point"),
        ("idle: '{{ host.idle }}'", "same on every host"),
    ],
)
def test_a_wrong_top_level_key_names_its_line_and_the_fix(refusal, one_workload, line, words):
    message = refusal(one_workload("warmup: 1", line))
    assert message.startswith("spec.yml:5: ")
    assert words in message


@pytest.mark.parametrize(
    "value", ["", "''", "[]", "{}", "[[a]]", "[{a: b}]", "{a: [b]}", "-1", "é"]
)
def test_no_key_crashes_on_a_value_of_the_wrong_kind(write, one_workload, value):
    specs = [one_workload(f"{name}: {value}") for name in Workload.key_names()]
    specs += [one_workload("gpus: 1", f"{name}: {value}") for name in Spec.key_names()]
    for spec in specs:
        try:
            assert load(write(spec)).plan({}, "h")["cases"]
        except InputError as error:
            assert "spec.yml:" in str(error)


def test_top_level_keys_reach_the_plan_and_the_record(write):
    experiment = load(
        write("""
            description: Uses {{ braces }}.
            repetitions: {max: "{{ vars.most }}", precision: 2%}
            idle: 0
            interval: 0,05
            seed: 0
            electricity: {carbon_g_per_kwh: 350, price_per_kwh: "0,31", currency: EUR}
            vars: {most: 30}
            workloads: {name: a, command: b, metrics: {loss: {better: lower}}}
        """)
    )
    plan = experiment.plan({}, "h")
    assert plan["repetitions"] == {"min": 5, "max": 30, "precision": 0.02}
    assert (plan["idle_s"], plan["interval_s"], experiment.seed) == (0, 0.05, 0)
    assert experiment.resolved["description"] == "Uses {{ braces }}."
    assert experiment.resolved["electricity"] == {
        "carbon_g_per_kwh": 350,
        "price_per_kwh": 0.31,
        "currency": "EUR",
    }
    assert experiment.cases[0]["metrics"] == {"loss": {"unit": None, "better": "lower"}}


def test_a_workload_overrides_what_it_inherits(plan):
    kept, changed, boxed = plan("""
        warmup: 3
        cooldown: 1m
        timeout: 1h
        pip: numpy
        workloads:
          - {name: a, command: x}
          - {name: b, command: x, warmup: 0, cooldown: 0, timeout: none, pip: []}
          - {name: c, command: x, image: y}
    """)["cases"]

    def inherited(case):
        return case["warmup"], case["cooldown"]["seconds"], case["timeout_s"], case["pip"]

    assert inherited(kept) == (3, 60, 3600, ["numpy"])
    assert inherited(changed) == (0, 0, None, [])
    assert inherited(boxed) == (3, 60, 3600, [])


def test_a_single_plan_is_checked_but_not_templated():
    plan = single_plan({"command": "echo {{ a }}", "env": {"N": 2}, "gpus": None}, interval=0.5)
    (case,) = plan["cases"]
    [main] = case["processes"]
    assert (main["command"], main["env"], case["warmup"]) == ("echo {{ a }}", {"N": "2"}, 0)
    assert (plan["repetitions"]["max"], plan["idle_s"], plan["interval_s"]) == (1, 0, 0.5)
    with pytest.raises(InputError, match="rigbench_measure: timeout: expected"):
        single_plan({"command": "true", "timeout": "soon"})


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("matrix: {n: [1,000, 2,500]}", "a comma separates"),
        ("matrix: {lr: [0,01]}", "a comma separates"),
        ("matrix: {lr: [0,1, 2,5]}", "a comma separates"),
        ("env: {<<: {A: 1}, <<: {A: 2}}", "duplicate key '<<'"),
        (r'metrics: {a: "\bloss ([0-9]+)"}', "backspace"),
        ("metrics: {a: loss}", "can match no number"),
        ("metrics: {a: {pattern: }}", "the pattern is empty"),
        ("command: x {{ 'a' | center(10**12) }}", "100,000 characters"),
        ("command: x {{ 'a'.ljust(10**12) }}", "100,000 characters"),
        ("command: x {{ '%1000000000000s' % 'a' }}", "100,000 characters"),
        ("command: x {{ '{:>1000000000000}'.format(1) }}", "100,000 characters"),
    ],
)
def test_a_slip_that_yaml_accepts_is_named(refusal, one_workload, lines, cause):
    message = refusal(one_workload(lines))
    assert message.startswith("spec.yml:2: ")
    assert cause in message


@pytest.mark.parametrize("values", ["[0,1,2]", "[64,128, 256]", "[001,002]", "[1, 02]"])
def test_tight_commas_still_separate_values(cases, values):
    assert len(cases(f"matrix: {{n: {values}}}")) == values.count(",") + 1


def test_other_spellings_of_a_gpu_and_a_parser(cases):
    [case] = cases("gpu_ids: [1, 01]\nparser: perf_stat")
    assert (case["gpus"], case["gpu_ids"], case["parser"]) == (1, ["1"], "perf-stat")
    assert cases("parser: no")[0]["parser"] == "none"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("requires:\n  docker: on\n  GPU-Memory: x", "4: requires.gpu_memory: expected a size"),
        ("requires:\n  python: 2\n  gpus: x", "3: requires.python: expected the oldest"),
        ("monitors:\n  - '{{ [] }}'\n  - '{{ host.m }}'\n  - tip", "5: monitors: unknown value"),
        ("metrics:\n  a:\n    unit: s\n    mni: 1", "5: metrics.a: unknown key 'mni' in this map"),
        ("secrets:\n  - A\n  - B=1", "4: secrets: expected an environment variable's name"),
        (f"build: {{folder: ., dockerfile: {'a' * 300}}}", "2: build: there is no"),
        ("written: 1", "2: unknown key 'written' in a workload"),
    ],
)
def test_the_first_mistake_inside_a_key_names_its_own_line(refusal, one_workload, lines, message):
    assert refusal(one_workload(lines)).startswith(f"spec.yml:{message}")


def test_a_mistake_is_named_in_a_folder_whose_name_is_not_utf_8(tmp_path, one_workload):
    path = tmp_path / os.fsdecode(b"caf\xe9") / "spec.yml"
    path.parent.mkdir()
    path.write_text(one_workload("files: absent.py"))
    with pytest.raises(InputError, match=r"spec\.yml:2: files: 'absent\.py' is not found"):
        load(path)


def test_a_key_added_to_the_model_is_read_planned_and_described(plan, one_workload, monkeypatch):
    class Extended(Workload):
        grace: Duration | None = key("How long it may take to stop.", planned_as="grace_s")

    earlier = plan(one_workload("warmup: 1"))
    for module in ("outline", "matrix"):
        monkeypatch.setattr(f"rigbench.spec.{module}.Workload", Extended)
    now = plan(one_workload("warmup: 1"))
    assert now["cases"][0]["grace_s"] is None
    assert not list(differences(earlier, now))  # So an earlier run can be resumed.
    made = plan(one_workload("Grace: '{{ host.grace }}'"), host={"grace": "2m"})
    assert made["cases"][0]["grace_s"] == 120
    assert "  grace_s    120" in describe(made)
    assert Extended.model_json_schema()["properties"]["grace"]["description"].startswith("How")
