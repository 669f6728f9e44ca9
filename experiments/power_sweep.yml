description: GPU power limits and CPU governors against time and energy, to find the best setting

# Changes the host's settings and puts them back, so it needs become (add -K if sudo asks).
# To leave one sweep out: --only power-limits, or --only governors
repetitions: 5
warmup: 0 # Each trial warms itself up.
pip: [torch==2.13.0]
max_slowdown: "{{ vars.max_slowdown }}"

vars:
  # For the best setting that is at most 5% slower than the fastest: --set max_slowdown=5%
  max_slowdown: none
  # At the small size the governors are swept on the CPU. For the GPU: --set size=full
  small:
    cooldown: 2
    power_limits: {batch: 8192, steps: 200}
    governors: {device: cpu, gpus: 0, batch: 128, steps: 12}
  full:
    cooldown: 30
    power_limits: {batch: 8192, steps: 2000}
    governors: {device: gpu, gpus: 1, batch: 128, steps: 2000}

x-both: &both
  task: train
  cooldown: "{{ vars[size].cooldown }}"
  files: [workloads/protocol.py, workloads/torch_harness.py, workloads/torch_networks.py]

workloads:
  # Large matrix products, which draw all the power that a GPU is allowed.
  - name: power-limits
    <<: *both
    params: {model: fcn5, framework: pytorch, size: small}
    # A limit below the card's range is skipped.
    matrix: {gpu_power_limit: [100%, 90%, 80%, 70%, 60%, 50%, 40%]}
    gpus: 1
    requires: {gpus: 1, python: "3.10"}
    command: >-
      python workloads/torch_networks.py --model {{ model }} --task train --device gpu
      --batch {{ vars[size].power_limits.batch }} --steps {{ vars[size].power_limits.steps }}
      --warmup-steps 10

  # Many small operations, so that the CPU's speed matters even when a GPU does the arithmetic.
  - name: governors
    <<: *both
    params: {model: resnet20, framework: pytorch, size: small}
    matrix: {governor: [performance, powersave]}
    gpus: "{{ vars[size].governors.gpus }}"
    requires: {python: "3.10"}
    command: >-
      python workloads/torch_networks.py --model {{ model }} --task train
      --device {{ vars[size].governors.device }}
      --batch {{ vars[size].governors.batch }} --steps {{ vars[size].governors.steps }}
