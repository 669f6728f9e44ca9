# The experiment that both example pipelines run. Copy it to the root of your repository, and
# replace train.py with your own workload. The pipeline unpacks the two revisions first.
name: pull-request
repetitions: 10
workloads:
  - name: train
    matrix: {rev: [base, new]}
    files: ["revisions/{{ rev }}"]
    command: cd revisions/{{ rev }} && python train.py
