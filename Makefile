PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CALLERS_PATH := $(PATH)
export PATH := $(abspath $(BIN)):$(PATH)
PYTEST := $(BIN)/python -m pytest
# A test waits for a third of its time, so even two cores are best used by three workers.
PARALLEL := -n 3 --dist worksteal
QUICK := not vm and not slow

.PHONY: run test test-unit test-slow test-cluster test-vm test-gpu lint bench

run: $(VENV)/.base ## Run the default experiment on this machine
	@$(BIN)/rigbench run $(ARGS)

# Tests with tight bounds on time or CPU run afterwards, alone. Exit code 5: ARGS selected none.
test: $(VENV)/.test
	$(PYTEST) $(PARALLEL) -m '$(QUICK) and not timing' $(ARGS); others=$$?; \
	$(PYTEST) -m '$(QUICK) and timing' $(ARGS); \
	case $$others$$? in 00 | 05 | 50) ;; *) exit 1 ;; esac

test-unit: $(VENV)/.test ## No Ansible, Docker or browser: seconds
	$(PYTEST) $(PARALLEL) tests/unit $(ARGS)

test-slow: $(VENV)/.test ## Real frameworks, other Ansible releases, long runs
	$(PYTEST) -m 'slow and not vm and not cluster' $(ARGS)

test-cluster: $(VENV)/.test ## Slurm, Apptainer, and hosts in network namespaces
	$(PYTEST) -m cluster $(ARGS)

# A file's tests share a machine and run in order, and a machine uses one core.
test-vm: $(VENV)/.test ## The provisioning roles, in a virtual machine
	$(PYTEST) -m vm -n auto --maxprocesses 4 --dist loadfile $(ARGS)

# It installs nothing, and runs in the Python that has PyTorch, which is not that of $(VENV).
test-gpu: ## On a real GPU, with no network: docs/gpu-tests.md
	@PATH="$(CALLERS_PATH)" $(PYTHON) -m tests.gpu $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/ansible-lint

BENCHMARKS ?= measuring serving nodes fleet parsing reporting stragglers history
bench: $(VENV)/.test
	@missed=0; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || missed=1; done; \
	exit $$missed

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	"rigbench needs Python 3.11 or later; name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	@$(BIN)/python -m compileall -q python
	@touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[$*]'
	@$(BIN)/python -m compileall -q python
	@touch $@ $(VENV)/.base
