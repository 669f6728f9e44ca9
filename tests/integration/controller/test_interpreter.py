"""A host over SSH whose inventory names no Python, as most do not."""

import json

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    "configured", ["/usr/bin/python3", pytest.param(None, marks=pytest.mark.exhaustive)]
)
def test_it_gets_the_configured_python_or_else_the_discovered_one(lab, configured):
    lab.add_host("a")
    del lab.hosts["a"]["ansible_python_interpreter"]
    lab.write("lab.yml", json.dumps({"all": {"hosts": lab.hosts}}))
    lab.env |= {"ANSIBLE_PYTHON_INTERPRETER": configured} if configured else {}
    lab.spec({"name": "w", "command": "true"})
    lab.rigbench("run", "spec.yml")
    assert [trial["status"] for trial in lab.trials()] == ["ok"]
