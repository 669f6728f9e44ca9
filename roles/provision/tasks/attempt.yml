---
- name: Run a role, and go on if it fails
  become: "{{ not provision_host.root }}"
  block:
    - name: Run the role {{ __provision_role }}
      ansible.builtin.include_role:
        name: "{{ __provision_role }}"
  rescue:
    - name: Note the failure
      provision_outcome:
        role: "{{ __provision_role }}"
        state: failed
