# The experiment that both example pipelines run. Copy it to the root of your repository, and
# replace train.py with your own workload.
name: pull-request
repetitions: 10
vars: {base: HEAD^1, new: HEAD} # To compare others: --set base=v1.0
workloads:
  - name: train
    matrix: {rev: [base, new]}
    source: {git: ., rev: "{{ vars[rev] }}"}
    command: python train.py
