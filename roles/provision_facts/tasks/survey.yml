---
- name: Survey the host
  provision_facts:
    platforms: "{{ __provision_facts_platforms }}"
    user: "{{ __provision_facts_user }}"
  register: provision_host # noqa: var-naming[no-role-prefix]
