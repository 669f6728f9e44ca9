# The experiment that github-nightly.yml runs. Copy it to the root of your repository, and replace
# train.py with your own workload.
name: nightly
repetitions: 5
workloads:
  - name: train
    source: {git: ., rev: HEAD}
    command: python train.py
