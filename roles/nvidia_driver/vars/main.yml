---
# Package sets without an X server. rigbench.provision.nvidia_sources explains the keys.
__nvidia_driver_debian: &debian
  components: [contrib, non-free, non-free-firmware]
  pinning: []
  open: [nvidia-open-kernel-dkms]
  proprietary: [nvidia-kernel-dkms]
  signed: {}
  tools: [nvidia-smi, libcuda1, nvidia-persistenced]
  fabric_manager: []

__nvidia_driver_ubuntu: &ubuntu
  components: [restricted, multiverse]
  branch: 580
  newest: null
  pinning: []
  open: ["nvidia-headless-{branch}-server-open"]
  proprietary: ["nvidia-headless-{branch}-server"]
  signed:
    open: ["linux-modules-nvidia-{branch}-server-open", "nvidia-headless-no-dkms-{branch}-server-open"]
    proprietary: ["linux-modules-nvidia-{branch}-server", "nvidia-headless-no-dkms-{branch}-server"]
  tools: ["nvidia-utils-{branch}-server"]
  fabric_manager: ["nvidia-fabricmanager-{branch}", "libnvidia-nscq-{branch}"]

__nvidia_driver_vendor: &vendor
  newest: null
  pinning: ["nvidia-driver-pinning-{branch}"]
  signed: {}
  fabric_manager: ["nvidia-fabricmanager{before_580}", "libnvidia-nscq{before_580}"]

# NVIDIA's compute-only sets. The first of the tools holds nvidia-smi.
__nvidia_driver_vendor_debian: &vendor_debian
  <<: *vendor
  components: [contrib]
  open: [nvidia-kernel-open-dkms]
  proprietary: [nvidia-kernel-dkms]
  tools: [nvidia-driver-cuda, nvidia-persistenced]

__nvidia_driver_vendor_ubuntu: &vendor_ubuntu
  <<: *vendor
  components: []
  open: ["nvidia-dkms{before_590}-open"]
  proprietary: ["nvidia-dkms{before_590}"]
  # DKMS compresses Ubuntu's modules with zstd, but does not depend on it.
  tools: ["libnvidia-compute{before_590}", nvidia-persistenced, zstd]

__nvidia_driver_platforms:
  Debian_12:
    auto: [vendor, distribution] # Debian's own are too old for CUDA 13.
    distribution: {<<: *debian, branch: 535, oldest: 535, newest: 535}
    vendor: {<<: *vendor_debian, branch: 580, oldest: 580}
    key: 3bf863cc.pub
  Debian_13:
    auto: [vendor, distribution]
    distribution: {<<: *debian, branch: 550, oldest: 550, newest: 550}
    vendor: {<<: *vendor_debian, branch: 590, oldest: 590}
    key: 8793F200.pub
  Ubuntu_22.04: &ubuntu_release
    auto: [distribution]
    distribution: {<<: *ubuntu, oldest: 535}
    vendor: {<<: *vendor_ubuntu, branch: 580, oldest: 580}
    key: 3bf863cc.pub
  Ubuntu_24.04: *ubuntu_release
  Ubuntu_26.04:
    auto: [distribution]
    distribution: {<<: *ubuntu, oldest: 580}
    vendor: {<<: *vendor_ubuntu, branch: 595, oldest: 595}
    key: 60DF8A40.pub

__nvidia_driver_platform: "{{ __nvidia_driver_platforms[__provision_facts_platform] }}"
__nvidia_driver_path: >-
  {{ __provision_facts_platform | lower | regex_replace('[_.]') }}/{{
     'sbsa' if ansible_facts.architecture == 'aarch64' else 'x86_64' }}
