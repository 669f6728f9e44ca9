description: FCN-5 and FCN-8 with one batch split over GPUs, CPU processes or nodes

repetitions: 5
warmup: 0 # Each trial warms itself up.
pip: [torch==2.13.0]

vars:
  # For the published batch, which needs a GPU: --set size=full
  small: {gpu_batch: 2048, gpu_steps: 2000}
  full: {gpu_batch: 8192, gpu_steps: 1000}
  cpu_batch: 512
  cpu_steps: 4
  node_gpus: 1 # On each node of a job.

x-all: &all
  task: train
  params: {framework: pytorch, size: small}
  files: [workloads/protocol.py, workloads/torch_harness.py, workloads/torch_networks.py]

workloads:
  - name: on-gpus
    <<: *all
    matrix: {model: [fcn5, fcn8], gpus: [1, 2, 4]}
    gpus: "{{ gpus }}"
    requires: {gpus: "{{ gpus }}", python: "3.10"}
    # torchrun would set this for several processes, but not for the one they are compared with.
    env: {OMP_NUM_THREADS: 1}
    command: >-
      torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node {{ gpus }}
      workloads/torch_networks.py --model {{ model }} --task train --device gpu
      --batch {{ vars[size].gpu_batch }} --steps {{ vars[size].gpu_steps }} --warmup-steps 10

  - name: on-cpu
    <<: *all
    matrix: {model: [fcn5, fcn8], processes: [1, 2]}
    requires: {max_gpus: 0, python: "3.10"}
    # The full size has no CPU form: asking for a GPU here makes it fail on a host without one.
    gpus: "{{ 1 if size == 'full' else 0 }}"
    env: {OMP_NUM_THREADS: 1, GLOO_SOCKET_IFNAME: lo}
    command: >-
      torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node {{ processes }}
      workloads/torch_networks.py --model {{ model }} --task train
      --device {{ 'gpu' if size == 'full' else 'cpu' }}
      --batch {{ vars.cpu_batch }} --steps {{ vars.cpu_steps }} --warmup-steps 2

  # One model, since a single host runs only `nodes: 1`, and learns nothing from it.
  - name: on-gpu-nodes
    <<: *all
    matrix: {model: [fcn5], nodes: [1, 2, 4]}
    nodes: "{{ nodes }}"
    gpus: "{{ vars.node_gpus }}"
    requires: {gpus: "{{ vars.node_gpus }}", python: "3.10"}
    env: {OMP_NUM_THREADS: 1}
    command: >-
      torchrun --nnodes $RIGBENCH_NODES --node-rank $RIGBENCH_NODE_RANK
      --master-addr $RIGBENCH_MASTER_ADDR --master-port $RIGBENCH_MASTER_PORT
      --nproc-per-node {{ vars.node_gpus }}
      workloads/torch_networks.py --model {{ model }} --task train --device gpu
      --batch {{ vars[size].gpu_batch }} --steps {{ vars[size].gpu_steps }} --warmup-steps 10

  - name: on-cpu-nodes
    <<: *all
    matrix: {model: [fcn5], nodes: [1, 2, 4]}
    nodes: "{{ nodes }}"
    requires: {max_gpus: 0, python: "3.10"}
    gpus: "{{ 1 if size == 'full' else 0 }}"
    env: {OMP_NUM_THREADS: 1}
    command: >-
      torchrun --nnodes $RIGBENCH_NODES --node-rank $RIGBENCH_NODE_RANK
      --master-addr $RIGBENCH_MASTER_ADDR --master-port $RIGBENCH_MASTER_PORT --nproc-per-node 1
      workloads/torch_networks.py --model {{ model }} --task train
      --device {{ 'gpu' if size == 'full' else 'cpu' }}
      --batch {{ vars.cpu_batch }} --steps {{ vars.cpu_steps }} --warmup-steps 2
