PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder

# The tests start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test test-all lint bench schemas lock

run: .venv/run.stamp
	@$(BIN)/sensorday serve $(ARGS)

demo: .venv/run.stamp
	@$(BIN)/sensorday serve --demo $(ARGS)

# A third worker fills the time in which the quick tests wait. The slow ones keep two cores busy by themselves.
test: .venv/test.stamp
	$(PYTEST) --numprocesses 3 -m 'not slow' $(ARGS)

test-all: .venv/test.stamp
	$(PYTEST) --numprocesses 2 $(ARGS)

lint: .venv/lint.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes oxlint@1.100.0 --deny-warnings --ignore-pattern '**/vendor/**' service tests

bench: .venv/test.stamp
	$(BIN)/python -m benchmarks $(ARGS)

schemas: .venv/test.stamp
	$(BIN)/python -m sensorday.server.schemas schemas
	$(BIN)/python -m tests.docs.tables

# Needs uv. Keeps the pinned versions where it can; ARGS=--upgrade moves them.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Sensorday needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

# Most of the tools' code is never imported, and compiling it would be two fifths of the install.
.venv/%.stamp: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[$*]'
	@touch $@ .venv/run.stamp
