---
- name: Install the toolkit
  ansible.builtin.include_tasks: install.yml
  when: provision_host.gpus | length > 0 or nvidia_runtime_force | bool

- name: Skip a host without a GPU
  provision_outcome:
    state: skipped
    detail: "{{ 'installed, but ' if nvidia_runtime_force | bool else '' }}no NVIDIA GPU is on the PCI bus"
  when: provision_host.gpus | length == 0

- name: Prove the toolkit
  when: provision_host.gpus | length > 0
  block:
    - name: Describe the GPUs to CDI, unless the toolkit's own service has
      ansible.builtin.shell: >-
        case "$(nvidia-ctk cdi list)" in *nvidia.com/gpu=*) ;;
        *) nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml && echo generated ;; esac
      register: __nvidia_runtime_cdi
      changed_when: "'generated' in __nvidia_runtime_cdi.stdout_lines"

    - name: Prove that a container sees the GPUs
      provision_proof:
        of: nvidia_runtime
