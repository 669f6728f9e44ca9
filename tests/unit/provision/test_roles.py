"""The roles' variables, their argument specs and the docs agree."""

import pytest

from plugins.filter.failure import failure
from rigbench.paths import project_root
from tests.support.roles import ROLES, role_file

PROVISIONING = "venv msr governor sysstat pcm docker nvidia_driver nvidia_runtime"
PAGES = dict.fromkeys(PROVISIONING.split(), "provisioning.md")
PAGES |= dict.fromkeys(["github_runner", "gitlab_runner"], "ci-runners.md")


@pytest.mark.parametrize("role", PAGES)
def test_every_default_is_in_the_argument_spec_and_the_docs(role):
    options = role_file(role, "meta", "argument_specs")["argument_specs"]["main"]["options"]
    defaults = role_file(role, "defaults")
    assert {x: option.get("default", defaults[x]) for x, option in options.items()} == defaults
    manual = (project_root() / "docs" / PAGES[role]).read_text()
    manual = manual.replace("`*_runner_", f"`{role}_")
    assert [name for name in options if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("role", sorted(ROLES.iterdir()), ids=lambda role: role.name)
def test_each_role_has_a_readme(role):
    assert (role / "README.md").read_text().startswith(f"# rigbench.lab.{role.name}\n")


def test_the_table_shows_a_programs_words_but_never_a_hidden_tasks():
    result = {"msg": "non-zero return code", "stderr": "token abc refused\n"}
    assert failure(result, {"name": "Register"}) == "Register: token abc refused"
    assert "abc" not in failure(result, {"name": "Register", "no_log": True})
