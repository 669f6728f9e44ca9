---
- name: Describe the host
  rigbench.lab.facts:
  become: "{{ inventory_hostname in __experiment_plan.become or omit }}"
  register: __experiment_facts

- name: Say which energies a run would measure
  ansible.builtin.debug:
    msg: "Energy of: {{ ansible_facts.rigbench.energy_parts | join(', ') or 'nothing; see rigbench doctor' }}"
  when: __experiment_facts is not skipped
