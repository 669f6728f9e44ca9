---
- name: Survey the host, unless the provision role has
  ansible.builtin.include_tasks: survey.yml
  when: provision_host is not defined

- name: Refuse a system that the roles do not know
  ansible.builtin.fail:
    msg: "{{ provision_host.refusal }}"
  when: provision_host.refusal | length > 0
