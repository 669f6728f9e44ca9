---
nvidia_runtime_force: false
nvidia_runtime_version: ""
nvidia_runtime_repository_url: https://nvidia.github.io/libnvidia-container/stable/deb/{{ provision_host.architecture }}
nvidia_runtime_key_url: https://nvidia.github.io/libnvidia-container/gpgkey
