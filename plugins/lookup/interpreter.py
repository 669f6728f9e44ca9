from __future__ import annotations

DOCUMENTATION = """
name: interpreter
short_description: Read the Python that Ansible's configuration names for hosts
description:
  - Internal to rigbench's playbooks, which use it to set C(ansible_python_interpreter).
  - They cannot use P(ansible.builtin.config#lookup), which would read that very variable.
"""

from typing import Any

from ansible import constants
from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **options: Any) -> list[Any]:
        return [constants.config.get_config_value("INTERPRETER_PYTHON")]
