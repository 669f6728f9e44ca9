import textwrap

import pytest

from rigbench.errors import InputError
from rigbench.spec.experiment import load


@pytest.fixture
def write(tmp_path):
    """Saves a spec, given as text or bytes, and returns its path."""

    def write(content):
        path = tmp_path / "spec.yml"
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    return write


@pytest.fixture
def plan(write):
    def plan(content, host=None, **options):
        planned = load(write(content), **options).plan(host or {}, "gpu1")
        return {**planned, "cases": [{**case, **case["processes"][0]} for case in planned["cases"]]}

    return plan


@pytest.fixture
def one_workload():
    """A spec whose one workload has these lines, from line 2 on, and `top` after them."""

    def one_workload(lines, top=""):
        lines = textwrap.dedent(lines).strip("\n").split("\n")
        for key, value in (("name", "w"), ("command", "run")):
            if not any(line.startswith(f"{key}:") for line in lines):
                lines.append(f"{key}: {value}")
        return "workloads:\n  - " + "\n    ".join(lines) + f"\n{top}\n"

    return one_workload


@pytest.fixture
def cases(plan, one_workload):
    return lambda lines, top="", **options: plan(one_workload(lines, top), **options)["cases"]


@pytest.fixture
def refusal(write, tmp_path):
    """The message that `load` refuses a spec with, before any host is known."""

    def refusal(content, **options):
        with pytest.raises(InputError) as caught:
            load(write(content), **options)
        return str(caught.value).replace(f"{tmp_path}/", "")

    return refusal
