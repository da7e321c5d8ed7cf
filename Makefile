# Each target does its own set-up, and needs only Python 3.11 or later.

PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
EXTRAS := .venv/.extras
UV_VERSION := 0.14.0

.PHONY: help install extras demo test lint reference constraints benchmarks

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /make \1: /p' Makefile

install: $(INSTALLED) ## Install dpa and its development tools in .venv

extras: $(EXTRAS) ## Add the clients of PostgreSQL, S3, Redis, Spark and Celery

demo: $(INSTALLED) ## Run Airflow, MLflow and the ad server on simulated traffic (options go in ARGS)
	DPA_HOME="$${DPA_HOME:-workspace}" exec $(BIN)/dpa demo $(ARGS)

# Tests with Airflow mostly wait, so three processes fill two cores.
test: $(INSTALLED) ## Run the tests (pytest's options go in ARGS)
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: $(EXTRAS) ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(INSTALLED) ## Write docs/reference again, after a change to a command, setting, route or DAG
	$(BIN)/python -m tools.reference docs/reference

benchmarks: $(INSTALLED) ## Install the peers that docs/benchmarks.md runs beside dpa
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraints constraints.txt --editable '.[benchmarks]'

constraints: $(BIN)/uv ## Pin the dependencies again, after a change to pyproject.toml
	$(BIN)/uv pip compile --quiet --universal --all-extras --no-header --no-annotate --python-version 3.11 \
		pyproject.toml --output-file constraints.txt

# Without compiled bytecode, every import of MLflow is slow wherever Python may not write it.
$(INSTALLED): $(BIN)/uv pyproject.toml constraints.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraints constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q dpa_core tasks dags
	touch $@

$(EXTRAS): $(INSTALLED)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraints constraints.txt --editable '.[postgres,s3,redis,spark,celery]'
	touch $@

# uv installs in seconds what takes pip minutes.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "dpa needs Python 3.11 or later. Name one: make PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)
