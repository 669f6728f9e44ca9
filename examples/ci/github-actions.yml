# Copy to .github/workflows/benchmark.yml, and set the repository variable RIGBENCH_SOURCE to
# where pip finds rigbench, such as git+https://YOUR-SERVER/rigbench@TAG.
name: Benchmark

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: benchmark-${{ github.ref }}
  cancel-in-progress: true

jobs:
  benchmark:
    # A fork's code must not run on your own machine.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [rigbench]
    steps:
      # HEAD is the pull request merged into its target, so HEAD^1 is the target as it is now.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false

      # rigbench needs Python 3.11, and Ubuntu 22.04 has 3.10. setup-python has no builds for
      # Debian, so it runs only where it is needed.
      - name: Check Python
        id: python
        run: >-
          python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'
          || echo too_old=true >> "$GITHUB_OUTPUT"

      - uses: actions/setup-python@v6
        if: steps.python.outputs.too_old == 'true'
        with:
          python-version: "3.12"

      - name: Install rigbench
        env:
          RIGBENCH_SOURCE: ${{ vars.RIGBENCH_SOURCE }}
        run: |
          python3 -m venv "$RUNNER_TEMP/rigbench"
          "$RUNNER_TEMP/rigbench/bin/pip" install --quiet "$RIGBENCH_SOURCE"
          echo "$RUNNER_TEMP/rigbench/bin" >> "$GITHUB_PATH"

      - name: Measure both revisions, interleaved
        run: |
          # A failed trial is for the next step to explain.
          rigbench run benchmark.yml || test $? -eq 1

      - name: Judge
        run: >-
          rigbench compare results/pull-request --between rev=base,new --fail-above 5
          --markdown verdict.md

      - name: Post the verdict
        if: ${{ !cancelled() && hashFiles('verdict.md') != '' }}
        uses: actions/github-script@v7
        with:
          script: |
            const body = require("fs").readFileSync("verdict.md", "utf8");
            await core.summary.addRaw(body).write();
            await github.rest.issues.createComment({
              ...context.repo, issue_number: context.issue.number, body,
            });

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: benchmark
          path: results/pull-request/latest/
