PYTHON ?= python3
BASE_IMAGE := swe-eval-base
BIN := .venv/bin
INSTALL := $(BIN)/python scripts/install.py

.PHONY: install demo test test-unit test-slow lint docs bench base-image polyglot-image

install: .venv/installed-dev

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo "swe-eval needs Python 3.11 or later. Name one: make PYTHON=python3.12 ..." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv; this is done once." >&2
	$(INSTALL) $(INSTALL_OPTIONS) -e .
	@touch $@

.venv/installed-dev: .venv/installed
# Little of these packages is ever imported, so compiling them all would be time lost.
	$(INSTALL) --no-compile -e '.[dev]'
# Tests use only Harbor's models of ATIF, which need neither its dependencies nor its Python 3.12.
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt \
	  --no-compile --no-deps --ignore-requires-python harbor
# Of the agents' packages, only the programs in them are used.
	$(INSTALL) --no-compile --no-deps claude-agent-sdk openai-codex-cli-bin
	@touch $@

demo: .venv/installed
	@$(BIN)/swe-eval demo $(if $(MODEL),--model '$(MODEL)') $(if $(API_BASE),--api-base '$(API_BASE)')

# The tests start swe-eval hundreds of times, so its bytecode has to be kept.
# Those with sandboxes wait for a fifth of their time, so two cores need more than two workers.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses=4 --dist=worksteal

test: install
	$(PYTEST) -m 'not slow'

# Fewer workers, since these tests never wait and each worker has to import litellm.
test-unit: install
	$(PYTEST) --numprocesses=2 tests/unit

test-slow: install
	$(PYTEST) -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python scripts/command_reference.py

bench: .venv/installed
	$(BIN)/python -m benchmarks $(ARGS)

base-image:
	scripts/base-image.sh $(BASE_IMAGE)

polyglot-image:
	scripts/polyglot-image.sh swe-eval-polyglot
