PYTHON ?= python3
BASE_IMAGE := swe-eval-base
BIN := .venv/bin

.PHONY: install demo test lint base-image

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo "swe-eval needs Python 3.11 or later. Name one: make PYTHON=python3.12 ..." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv; this takes a minute or two, once." >&2
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@

demo: install
	@$(BIN)/swe-eval demo $(if $(MODEL),--model '$(MODEL)') $(if $(API_BASE),--api-base '$(API_BASE)')

test: install
	$(BIN)/python -m pytest --numprocesses=3 --dist=worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

base-image:
	scripts/base-image.sh $(BASE_IMAGE)
