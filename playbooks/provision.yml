---
- name: Provision the hosts
  hosts: all
  gather_facts: false
  strategy: free # A host that waits for its lock, or builds a driver, holds up no other.
  vars_files: [vars/connection.yml, vars/provision_tags.yml]
  tasks:
    - name: Leave the controller alone
      ansible.builtin.debug:
        msg: A host on the local connection is provisioned only by name, as with --tags provision.
      when: __provision_is_local and 'all' in ansible_run_tags
      tags: [provision, msr, governor, sysstat, pcm, docker, nvidia, nvidia_driver, nvidia_runtime]

    - name: Run the roles that the tags name
      ansible.builtin.include_role:
        name: provision
        apply:
          tags: [always]
      vars:
        provision_roles: "{{ __provision_chosen }}"
        provision_report: false
        provision_required: "{{ 'all' not in ansible_run_tags }}"
      when: __provision_chosen | length > 0
      tags: "{{ __provision_tags }}"

- name: Report on provisioning
  hosts: all
  gather_facts: false
  vars_files: [vars/provision_tags.yml]
  tasks:
    - name: Show each host's outcomes
      provision_report:
      tags: "{{ __provision_tags }}"
