description: Each GPU's arithmetic, memory, links and a checked sustained load, for `rigbench accept`

repetitions: 5
warmup: 0 # Each trial warms itself up, and a fault in an unrecorded run would go unseen.
# A broken link can hang a collective.
timeout: "{{ 900 + 2 * vars[size].sustained_seconds + 50 * vars[size].seconds }}"
pip: [torch==2.13.0]

vars:
  # Small runs on the CPU, with a process in place of each GPU. For the GPUs: --set size=full
  small:
    device: cpu
    gpus: 0
    seconds: 0.5 # For each figure of each device.
    sustained_seconds: 3
    matrix: 512
    mib: 64
    products: {fp32_tflops: &tflops {unit: TFLOP/s, better: higher, reduce: min}}
  full:
    device: gpu
    gpus: all
    seconds: 2
    sustained_seconds: 120
    matrix: 8192
    mib: 1024
    products: {fp32_tflops: *tflops, fp16_tflops: *tflops}
  cpu_processes: 2

# A trial's own figure is that of its slowest device. Each device's is in its phase, such as gpu3.
x-bandwidth: &bandwidth {unit: GB/s, better: higher, reduce: min}
x-checked: &checked {wrong_values: {reduce: sum, max: 0}}

x-all: &all
  task: other
  gpus: "{{ vars[size].gpus }}"
  requires: {python: "3.10"}
  work_phase: none
  parser: none
  env: {OMP_NUM_THREADS: 1, GLOO_SOCKET_IFNAME: lo}
  files: [workloads/protocol.py, workloads/torch_harness.py, workloads/acceptance.py]
  command: >-
    python workloads/acceptance.py --test {{ test }} --device {{ vars[size].device }}
    --seconds {{ vars[size].sustained_seconds if test == 'sustained' else vars[size].seconds }}
    --matrix {{ vars[size].matrix }} --mib {{ vars[size].mib }}
    --cpu-processes {{ vars.cpu_processes }}

workloads:
  - name: matmul
    <<: *all
    params: {test: matmul, size: small}
    metrics: "{{ dict(vars[size].products, wrong_values={'reduce': 'sum', 'max': 0}) }}"

  - name: memory
    <<: *all
    params: {test: memory, size: small}
    metrics: {<<: *checked, memory_bandwidth_gb_s: *bandwidth}

  - name: transfer
    <<: *all
    params: {test: transfer, size: small}
    metrics: {<<: *checked, to_device_bandwidth_gb_s: *bandwidth, to_host_bandwidth_gb_s: *bandwidth}

  - name: all-reduce
    <<: *all
    params: {test: all-reduce, size: small}
    requires: {gpus: "{{ 2 if size == 'full' else 0 }}", python: "3.10"}
    metrics:
      <<: *checked
      bus_bandwidth_gb_s: {unit: GB/s, better: higher}
      pair_bandwidth_gb_s: *bandwidth

  - name: sustained
    <<: *all
    params: {test: sustained, size: small}
    metrics: {<<: *checked, sustained_tflops: *tflops}
