# An experiment for rigbench. See its plan with `rigbench run FILE --dry-run`.
# `rigbench schema` prints every key, as a JSON Schema for your editor.
description: How long hashing takes with two algorithms.
repetitions: 5   # Recorded trials per case.
warmup: 1        # Unrecorded runs per case.
timeout: 10m     # Per trial.
# pip: [torch==2.13.0]   # Installed once, in a cached environment on each host.

vars:            # Change one with --set rounds=500000
  rounds: 200000

workloads:
  - name: hash
    task: other                  # train, infer or other
    matrix:                      # Each combination is a case.
      algorithm: [sha256, sha512]
    # files: [train.py]          # Copied from beside this file to the working directory.
    # env: {OMP_NUM_THREADS: 2}
    # gpus: 1
    command: >-
      python -c "import hashlib;
      hashlib.pbkdf2_hmac('{{ algorithm }}', b'password', b'salt', {{ vars.rounds }})"
