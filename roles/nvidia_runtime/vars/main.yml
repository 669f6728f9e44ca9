---
__nvidia_runtime_pin: "{{ '=' ~ nvidia_runtime_version ~ '-*' if nvidia_runtime_version else '' }}"
__nvidia_runtime_packages:
  - nvidia-container-toolkit{{ __nvidia_runtime_pin }}
  - nvidia-container-toolkit-base{{ __nvidia_runtime_pin }}
  - libnvidia-container-tools{{ __nvidia_runtime_pin }}
  - libnvidia-container1{{ __nvidia_runtime_pin }}
