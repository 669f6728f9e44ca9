---
__provision_facts_platforms: [Debian_12, Debian_13, Ubuntu_22.04, Ubuntu_24.04, Ubuntu_26.04]
__provision_facts_platform: >-
  {{ ansible_facts.distribution }}_{{
     ansible_facts['distribution_version' if ansible_facts.distribution == 'Ubuntu' else 'distribution_major_version'] }}
__provision_facts_supported: >-
  {{ __provision_facts_platform in __provision_facts_platforms and ansible_facts.architecture in ['x86_64', 'aarch64'] }}
# Not from ansible_facts, which describe root once any task gathers them again under become.
__provision_facts_login: "{{ __provision_facts_setup.ansible_facts }}"
__provision_facts_user: "{{ lookup('rigbench.lab.option', 'user', default='') | default('', true) | string | trim }}"
__provision_facts_spec: "{{ ansible_parent_role_paths[0] }}/meta/argument_specs.yml"
