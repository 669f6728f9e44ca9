---
- name: Work under the host's lock
  block:
    - name: Take the host's lock
      provision_lock:

    - name: Survey the host
      ansible.builtin.import_role:
        name: provision_facts
        tasks_from: survey

    - name: Refuse a system that the roles do not know
      provision_outcome:
        role: provision
        state: "{{ 'failed' if provision_required | bool else 'skipped' }}"
        detail: "{{ provision_host.refusal }}"
      when: provision_host.refusal | length > 0

    - name: Run each role
      ansible.builtin.include_tasks: attempt.yml
      loop: "{{ [] if provision_host.refusal else provision_roles }}"
      loop_control:
        loop_var: __provision_role
  rescue:
    - name: Note why no role could run
      provision_outcome:
        role: provision
        state: failed
  always:
    - name: Free the host's lock
      provision_lock:
        state: free

- name: Show the host's outcomes
  provision_report:
  when: provision_report | bool
