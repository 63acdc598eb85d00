PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo ui test test-slow team-demo lint benchmarks docs

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "This needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/backfill demo

ui: install
	$(BIN)/backfill --project backfill-demo ui

test: install
	$(BIN)/pytest -q -n auto -m 'not slow'

# Chromium, crashes, races, real data and the team's servers. What a machine lacks is skipped, with the reason;
# with BACKFILL_REQUIRE_SERVICES=1 it fails.
test-slow: install
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

# PostgreSQL, Redis, SeaweedFS and workers on loopback. FAULTS=1 also kills a worker and crashes PostgreSQL.
team-demo: install
	$(BIN)/python -m backfill_assets_tests.team.demo $(if $(FAULTS),--faults)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: install
	$(BIN)/python -m benchmarks

docs: install
	$(BIN)/python docs/write_reference.py
