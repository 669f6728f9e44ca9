---
- name: Check the system and the variables
  ansible.builtin.import_role:
    name: rigbench.lab.provision_facts
    public: true

- name: Install sysstat
  rigbench.lab.provision_packages:
    names: [sysstat]

# Three tries, since a starved virtual machine can give an empty one.
- name: Prove that mpstat gives a sample
  ansible.builtin.command: mpstat -o JSON 1 3
  register: __sysstat_sample
  changed_when: false

- name: Check the sample
  ansible.builtin.assert:
    that: ansible_check_mode or '"idle"' in __sysstat_sample.stdout
    fail_msg: mpstat gave no sample; reinstall sysstat
    quiet: true

- name: Note the outcome
  ansible.builtin.set_fact:
    __sysstat_outcome: {state: ready, detail: mpstat took a sample}
