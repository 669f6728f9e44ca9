# Copy to .github/workflows/nightly.yml, and set the repository variable RIGBENCH_SOURCE to where
# pip finds rigbench. In the repository's settings, choose GitHub Actions as the source of Pages.
name: Nightly benchmark

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

# Two nights must not push to the history at once.
concurrency: nightly-benchmark

jobs:
  benchmark:
    runs-on: [rigbench]
    permissions:
      contents: write
    outputs:
      page: ${{ steps.page.outputs.artifact_id }}
    env:
      # The runs are kept on a branch of their own, since caches and artifacts expire.
      BRANCH: refs/heads/benchmark-history
      GIT_AUTHOR_NAME: rigbench
      GIT_AUTHOR_EMAIL: rigbench@localhost
      GIT_COMMITTER_NAME: rigbench
      GIT_COMMITTER_EMAIL: rigbench@localhost
    steps:
      - uses: actions/checkout@v4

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

      - name: Fetch the earlier runs
        id: fetch
        run: |
          if git ls-remote --exit-code origin "$BRANCH"; then
            git fetch --depth 1 origin "$BRANCH"
            start=FETCH_HEAD
          else
            test $? -eq 2  # There is no such branch yet. Any other error ends the job.
            start=$(git commit-tree -m "Start the history" "$(git mktree < /dev/null)")
          fi
          git worktree add --force --detach "$RUNNER_TEMP/history" "$start"

      - name: Measure
        run: rigbench run nightly.yml -o "$RUNNER_TEMP/history" --label "job=$GITHUB_RUN_ID"

      # A night with a failed trial fails the job, and is still kept and judged.
      - name: Keep this run
        if: ${{ !cancelled() && steps.fetch.outcome == 'success' }}
        run: |
          cd "$RUNNER_TEMP/history"
          # These three files are all that a history needs.
          find nightly \( -name run.json -o -name summary.json -o -name host.json \) \
            -exec git add --force {} +
          git commit --quiet -m "Add the run of job $GITHUB_RUN_ID"
          git push origin "HEAD:$BRANCH"

      - name: Judge
        if: ${{ !cancelled() && steps.fetch.outcome == 'success' }}
        run: rigbench history "$RUNNER_TEMP/history/nightly" --fail-on-change -o page/index.html

      - uses: actions/upload-pages-artifact@v3
        id: page
        if: ${{ !cancelled() && hashFiles('page/index.html') != '' }}
        with:
          path: page

  publish:
    needs: benchmark
    # The page matters most on a night that failed.
    if: ${{ !cancelled() && needs.benchmark.outputs.page != '' }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v4
        id: deploy
