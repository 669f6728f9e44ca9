---
argument_specs:
  main:
    short_description: Install the NVIDIA Container Toolkit, and register it with Docker, with CDI
    options:
      nvidia_runtime_force:
        description: Install even if no NVIDIA GPU is on the PCI bus.
        type: bool
        default: false
      nvidia_runtime_version:
        description: A version such as 1.20.0. By default the one installed, else the newest.
        type: str
        default: ""
      nvidia_runtime_repository_url:
        description: NVIDIA's flat apt repository for this architecture, or a mirror.
        type: str
      nvidia_runtime_key_url:
        description: Its signing key.
        type: str
        default: https://nvidia.github.io/libnvidia-container/gpgkey
