---
nvidia_driver_force: false
nvidia_driver_source: distribution
nvidia_driver_branch: null
nvidia_driver_modules: auto
nvidia_driver_fabric_manager: null
nvidia_driver_key_enrolled: false
nvidia_driver_reboot: false
nvidia_driver_power_limit: null
nvidia_driver_clock: null
nvidia_driver_repository_url: "https://developer.download.nvidia.com/compute/cuda/repos/{{ __nvidia_driver_path }}"
nvidia_driver_key_url: "{{ nvidia_driver_repository_url }}/{{ __nvidia_driver_platform.key }}"
