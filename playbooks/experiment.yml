---
- name: Run an experiment
  hosts: all
  gather_facts: false
  tags: [experiment]
  vars_files:
    - connection.yml
  roles:
    - experiment
