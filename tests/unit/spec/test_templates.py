import json
from collections.abc import Mapping

import pytest

from rigbench.errors import InputError
from rigbench.spec.experiment import load

VARS = """\
vars:
  items: 3
  data-dir: /d
  text: "{{ 7 * 7 }}"
  unset:
  batch: {small: {64: 8}, full: {64: 1e3}}
  pip: {small: [numpy, scipy]}
  needs: {small: {gpus: 2}}
"""
PARAMS = "params: {lr: 1e-3, py: 3.10, id: 007, amp: no, n: 64, size: small, seq-len: 32}"


@pytest.mark.parametrize(
    "typed",
    ["1e-3", "3.10", "007", "no", "on", "True", "null", "1_000", "0x1F", "1:30", "+1.", ".5"],
)
def test_a_matrix_value_reaches_the_command_as_typed(cases, typed):
    (case,) = cases(f"""
        matrix: {{v: [{typed}]}}
        command: [echo, "{{{{ v }}}}", "a{{{{ v }}}}", "{{{{ 'a' ~ v }}}}"]
        before: echo {{{{ v }}}}
        env: {{V: "{{{{ v }}}}"}}
    """)
    assert case["command"] == ["echo", typed, f"a{typed}", f"a{typed}"]
    assert (case["before"], case["env"]) == (f"echo {typed}", {"V": typed})


def test_a_parameter_is_a_number_in_results_only_if_nothing_is_lost(cases):
    found = cases("matrix: {v: [64, 0.5, 1e-3, 0.00001, 3.1, 3.10, 007, no, true, null, '3.9']}")
    assert json.dumps([case["params"]["v"] for case in found]) == json.dumps(
        [64, 0.5, 0.001, 1e-5, 3.1, "3.10", "007", "no", True, None, "3.9"]
    )


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ lr * 2 }} {{ n // 4 }} {{ id + 1 }} {{ 2 ** 3 }}", "0.002 16 8 8"),
        (
            "{{ py == '3.10' }} {{ py == '3.1' }} {{ n > 9 }} {{ n in [64] }}",
            "true false true true",
        ),
        ("{% if amp %}a{% else %}b{% endif %} {{ amp == false }} {{ amp == 'no' }}", "b true true"),
        ("{{ py | replace('.', '') }} {{ '%03d' % n }}", "310 064"),
        ("{{ vars.items }} {{ vars.batch[size][n] }} {{ vars.batch.full[64] }}", "3 8 1e3"),
        (
            "{{ vars.data-dir }} {{ seq-len * 2 }} {{ params.n }} {{ 'seq-len' }}",
            "/d 64 64 seq-len",
        ),
        ("{{ params.seq-len }} {{ n-1 }}", "32 63"),
        ("{{ task }} {{ host.inventory_hostname }}", "train gpu1"),
        ("{{ host.count * 2 }} {{ host.other | default(1) }} {{ 1 if host.fast else 0 }}", "8 1 0"),
        ("{{ host.count }}{{ absent | default(1) }}{{ vars.a if vars.a is defined }}", "41"),
        ("{% for k, v in vars.batch.small.items() %}{{ k }}={{ v }}{% endfor %}", "64=8"),
        ("{% set a %}x{{ n }}{% endset %}{{ a }}", "x64"),
        ("{{ vars.text }} {{ host.text }}", "{{ 7 * 7 }} {{ 8 * 8 }}"),
        ("{{ vars.text }}", "{{ 7 * 7 }}"),
        ("{% raw %}{{.Names}}{% endraw %} ${#a} {{ n }} ", "{{.Names}} ${#a} 64 "),
        (" {{ n }}", " 64"),
    ],
)
def test_a_template_gives_what_the_writer_meant(cases, template, expected):
    host = {"count": "4", "fast": "false", "text": "{{ 8 * 8 }}"}
    (case,) = cases(f"{PARAMS}\nenv: {{V: {json.dumps(template)}}}", VARS, host=host)
    assert case["env"]["V"] == expected


def test_templates_fill_numbers_lists_and_maps(cases):
    (case,) = cases(
        PARAMS
        + """
name: net-{{ size }}
command: [run, "{{ vars.pip.small }}", "{{ '--amp' if amp }}", "{{ vars.text }}"]
gpus: "{{ n / 32 }}"
requires: "{{ vars.needs[size] }}"
pip: ["{{ vars.pip[size] }}", "torch=={{ py }}", "{{ 'apex' if amp }}"]
governor: "{{ 'pe' if size == 'full' }}"
setup: "{% if amp %}prepare{% endif %}"
env: {A: "{{ vars.unset }}"}
""",
        VARS + "timeout: '{{ n }}m'",
    )
    assert case["command"] == ["run", "numpy", "scipy", "{{ 7 * 7 }}"]
    assert (case["workload"], case["gpus"], case["requires"]["gpus"]) == ("net-small", 2, 2)
    assert (case["pip"], case["timeout_s"]) == (["numpy", "scipy", "torch==3.10"], 3840)
    assert (case["tuning"]["governor"], case["setup"], case["env"]) == (None, None, {})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("command: a {{ siez }}", "unknown name 'siez'; did you mean 'size'?"),
        ("command: a {{ items }}", "did you mean 'vars.items'?"),
        ("command: a {{ vars.itms }}", "unknown name 'vars.itms'; did you mean 'vars.items'?"),
        ("command: a {{ vars.batch.smal[n] }}", "did you mean 'small'?"),
        ("command: a {{ host.x }} {{ siez }}", "did you mean 'size'?"),
        ("command: a {{ host.x }} {{ vars.itms }}", "did you mean 'vars.items'?"),
        ("command: a {{ needs.fit }}", "not in this workload's `needs:`"),
        ("command: a {{ n", "bad template"),
        ("command: docker ps --format '{{.Names}}'", "{% raw %}"),
        ("command: a {{ n | nope }}", "No filter named 'nope'"),
        ("command: a {{ n / 0 }}", "division by zero"),
        ("command: a {{ vars.unset }}", "is empty"),
        ("command: a {{ vars.batch }}", "is a map"),
        ("command: a {{ size.upper }}", "a function"),
        ("command: a {{ size.__class__ }}", "unsafe"),
        ("command: a {{ size * 2 }}", "cannot multiply"),
        ("command: a {{ 9 ** (9 ** 9) }}", "too large"),
        ("command: a {% for i in range(99999) %}{{ i }}{% endfor %}", "100,000 characters"),
        ("command: a" + "{% for i in range(999) %}" * 3 + "{% endfor %}" * 3, "100,000 times"),
        pytest.param("command: a" + " {{ n }}" * 1001, "1,000 tags", id="many tags"),
        ("gpus: '{{ size }}'", "not 'small'"),
        ("requires: {gpus: '{{ host.n }}', docker: 7}", "requires.docker"),
        ("task: '{{ host.task }}'", "same on every host"),
    ],
)
def test_a_wrong_template_is_found_before_a_host_is_known(refusal, one_workload, line, words):
    message = refusal(one_workload(f"{line}\n{PARAMS}", VARS))
    assert message.startswith("spec.yml:2: ")
    assert words in message


@pytest.mark.parametrize("wrong", ["{{ nope }}", "{{ 1 + }}"])
def test_an_error_in_a_script_names_its_own_line(refusal, one_workload, wrong):
    message = refusal(one_workload(f"command: |\n  one\n  two {wrong}\n  three"))
    assert message.startswith("spec.yml:4: ")


class Inventory(Mapping):
    """Like Ansible's variables: reading one does work, and may fail."""

    def __init__(self, **values):
        self.given, self.read = values, []

    def __getitem__(self, key):
        self.read.append(key)
        if isinstance(self.given[key], Exception):
            raise self.given[key]
        return self.given[key]

    def __iter__(self):
        return iter(self.given)

    def __len__(self):
        return len(self.given)


def test_each_host_gets_its_own_plan_from_the_variables_it_uses(write, one_workload):
    lines = "matrix: {n: [1, 2]}\ncommand: ls {{ host.data }}\ngpus: '{{ host.gpus }}'"
    experiment = load(write(one_workload(lines)))
    first = Inventory(data="/a b", gpus=2, unused=RuntimeError())
    plan = experiment.plan(first, "a")
    assert (plan["cases"][1]["processes"][0]["command"], plan["cases"][1]["gpus"]) == (
        "ls '/a b'",
        2,
    )
    assert first.read == ["data", "gpus"]
    plan["cases"][0]["processes"][0]["env"]["ADDED"] = plan["repetitions"]["max"] = "by the caller"
    other = experiment.plan({"data": "/c", "gpus": "all"}, "b")
    [main] = other["cases"][0]["processes"]
    assert (main["command"], main["env"]) == ("ls /c", {})
    assert other["repetitions"]["max"] == 5


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        (
            {"data_dri": 1},
            "host gpu1 has no inventory variable 'data_dir'; did you mean 'data_dri'",
        ),
        ({}, r"set it, or add `\| default"),
        ({"data_dir": RuntimeError("no vault secret")}, "for host gpu1: no vault secret"),
        ({"data_dir": "a\0"}, "NUL"),
    ],
)
def test_a_hosts_missing_variable_names_the_host(write, one_workload, variables, words):
    experiment = load(write(one_workload("command: ls {{ host.data_dir }}")))
    with pytest.raises(InputError, match=rf"spec.yml:2: .*{words}"):
        experiment.plan(Inventory(**variables), "gpu1")


def test_a_meters_password_never_enters_a_plan(cases):
    inventory = Inventory(rigbench_meters=[{"type": "ipmi", "password": "hunter2"}])
    with pytest.raises(InputError, match=r"host\.rigbench_meters is a secret"):
        cases("command: a {{ host.rigbench_meters[0].password }}", host=inventory)


def test_a_secrets_value_never_enters_a_plan(cases):
    inventory = Inventory(vault_token="hunter2")
    assert "hunter2" not in str(cases("secrets: {TOKEN: vault_token}", host=inventory))
    with pytest.raises(InputError, match="is a secret"):
        cases("secrets: {TOKEN: vault_token}\ncommand: a {{ host.vault_token }}", host=inventory)
    assert inventory.read == []
