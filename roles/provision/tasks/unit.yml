---
- name: Write the unit {{ provision_unit }}
  ansible.builtin.copy:
    content: "{{ provision_unit_text }}"
    dest: /etc/systemd/system/{{ provision_unit }}
    mode: "0644"
  register: provision_unit_file

- name: Enable the unit {{ provision_unit }}
  ansible.builtin.systemd_service:
    name: "{{ provision_unit }}"
    enabled: true
    # A needless reload can take the GPUs away from running containers.
    daemon_reload: "{{ provision_unit_file is changed }}"
  # A first dry run has not written the unit, so systemd cannot find it.
  when: not (ansible_check_mode and provision_unit_file is changed)
