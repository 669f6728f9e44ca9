DOCUMENTATION = """
module: provision_report
short_description: Print a host's table of outcomes, and fail the host if a role failed
description:
  - For after the C(provision) role with C(provision_report=false). Runs on the controller.
  - A role's row is its variable C(__ROLE_outcome), with a C(state) and a C(detail).
"""

EXAMPLES = """
- name: Install Docker, and keep the table for later
  ansible.builtin.include_role:
    name: rigbench.lab.provision
  vars:
    provision_roles: [docker]
    provision_report: false

- name: Print the table
  rigbench.lab.provision_report:
"""
