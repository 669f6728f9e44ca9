description: Checks a host in seconds, with a tiny model and only the standard library

repetitions: 3
warmup: 0
idle: 0.5

workloads:
  - name: line-train
    task: train
    params: {model: line}
    files: &files [workloads/protocol.py, workloads/smoke.py]
    command: python workloads/smoke.py --model line --task train --batch 10000 --steps 100 --device cpu

  - name: line-infer
    task: infer
    params: {model: line}
    files: *files
    command: python workloads/smoke.py --model line --task infer --batch 10000 --steps 400 --device cpu
