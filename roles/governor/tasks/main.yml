---
- name: Set the governor on every CPU
  cpu_governor: &settings
    name: "{{ governor_name }}"
    turbo: "{{ governor_turbo }}"
  register: __governor_result

- name: Keep the governor
  when: __governor_result.supported
  block:
    - name: Stop the services that would set another
      ansible.builtin.systemd_service:
        name: "{{ item }}.service"
        state: stopped
        # A mask is a file in /etc/systemd/system, so a unit that lives there can only be disabled.
        masked: "{{ omit if item in provision_host.local_services else true }}"
        enabled: "{{ false if item in provision_host.local_services else omit }}"
      loop: "{{ __governor_rivals }}"

    - name: Set it again, since a service may undo it as it stops
      cpu_governor: *settings
      when: __governor_rivals | length > 0

    - name: Set it at each boot
      ansible.builtin.include_role:
        name: provision
        tasks_from: unit
      vars:
        provision_unit: rigbench-governor.service
        provision_unit_text: "{{ lookup('ansible.builtin.template', 'rigbench-governor.service.j2') }}"

- name: Note the outcome
  provision_outcome:
    state: "{{ 'ready' if __governor_result.supported else 'skipped' }}"
    detail: >-
      {{ 'every CPU reads back ' ~ __governor_result.governor
         if __governor_result.supported else __governor_result.msg }}
