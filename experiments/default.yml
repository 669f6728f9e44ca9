description: PyTorch trains and infers FCN-5 and ResNet-20, on the GPU where there is one

repetitions: 5
pip: [torch==2.13.0]

# Sized for two CPU cores. On a GPU, ask for more: --set steps.train=1000 --set steps.infer=3000
vars:
  steps: {train: 8, infer: 24}

x-both: &both
  params: {framework: pytorch, batch: 64}
  matrix: {model: [fcn5, resnet20]}
  files: [workloads/protocol.py, workloads/torch_harness.py, workloads/torch_networks.py]
  command: >-
    python workloads/torch_networks.py --model {{ model }} --task {{ task }}
    --batch {{ batch }} --steps {{ vars.steps[task] }} --device auto

workloads:
  - {<<: *both, name: pytorch-train, task: train}
  - {<<: *both, name: pytorch-infer, task: infer}
