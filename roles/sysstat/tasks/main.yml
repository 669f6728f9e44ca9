---
- name: Install sysstat
  provision_packages:
    names: [sysstat]

- name: Prove that sysstat gives a sample
  provision_proof:
    of: sysstat
