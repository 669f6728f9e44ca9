---
- name: Skip a host without a GPU
  provision_outcome:
    state: skipped
    detail: no NVIDIA GPU is on the PCI bus
  when: provision_host.gpus | length == 0

- name: Set up the driver
  ansible.builtin.include_tasks: driver.yml
  when: provision_host.gpus | length > 0 or nvidia_driver_force | bool
