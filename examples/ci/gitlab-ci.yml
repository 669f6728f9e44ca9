# Include in .gitlab-ci.yml, and set the CI/CD variable RIGBENCH_SOURCE to where pip finds
# rigbench, such as git+https://YOUR-SERVER/rigbench@TAG.
benchmark:
  tags: [rigbench]
  interruptible: true
  rules:
    # A fork's code must not run on your own machine.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_PROJECT_ID
  variables:
    GIT_DEPTH: "0" # The base may be any number of commits back.
  before_script:
    # The shell executor has the host's Python, which is 3.10 on Ubuntu 22.04.
    - |
      "${RIGBENCH_PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
        echo "rigbench needs Python 3.11 or later. Use the docker executor, or install one on" \
          "the runner and name it in the CI/CD variable RIGBENCH_PYTHON." >&2
        exit 1
      }
    - '"${RIGBENCH_PYTHON:-python3}" -m venv .rigbench'
    - .rigbench/bin/pip install --quiet "$RIGBENCH_SOURCE"
    - export PATH="$PWD/.rigbench/bin:$PATH"
  script:
    # A failed trial is for the next command to explain.
    - rigbench run benchmark.yml --set "base=$CI_MERGE_REQUEST_DIFF_BASE_SHA" || test $? -eq 1
    - >-
      rigbench compare results/pull-request --between rev=base,new --fail-above 5
      --markdown verdict.md --junit verdict.xml
  artifacts:
    when: always
    paths: [verdict.md, results/]
    reports:
      junit: verdict.xml
