---
- name: Gather the standard facts
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, env, platform, python, service_mgr, user]
  become: false # So that the facts describe the user who connects.
  register: __provision_facts_setup

- name: Refuse a system that the roles do not know
  ansible.builtin.assert:
    that: __provision_facts_supported
    fail_msg: >-
      provisioning knows {{ __provision_facts_platforms | join(', ') | replace('_', ' ') }}, on x86-64 and arm64;
      this is {{ ansible_facts.distribution }} {{ ansible_facts.distribution_version }} on
      {{ ansible_facts.architecture }}. Nothing was changed, and experiments still run here.
    quiet: true

- name: Find the GPUs and the RAPL counters
  rigbench.lab.provision_facts:
  register: __provision_facts_gathered
