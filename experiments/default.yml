description: PyTorch trains and infers FCN-5 and ResNet-20, on the GPU where there is one

repetitions: 5
pip: [torch==2.13.0]

# Sized for two CPU cores. On a GPU, ask for more: --set train_steps=500 --set infer_steps=1500
vars:
  train_steps: 8
  infer_steps: 24

workloads:
  - name: pytorch-train
    task: train
    params: &params {framework: pytorch, batch: 64}
    matrix: &matrix {model: [fcn5, resnet20]}
    files: &files [workloads/protocol.py, workloads/torch_harness.py, workloads/torch_networks.py]
    command: >-
      python workloads/torch_networks.py --model {{ model }} --task train
      --batch {{ batch }} --steps {{ vars.train_steps }} --device auto

  - name: pytorch-infer
    task: infer
    params: *params
    matrix: *matrix
    files: *files
    command: >-
      python workloads/torch_networks.py --model {{ model }} --task infer
      --batch {{ batch }} --steps {{ vars.infer_steps }} --device auto
