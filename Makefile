PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
# The tests start hundreds of processes, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE
LOWEST := .venv-lowest
# Between them, these call every library that pyproject.toml bounds.
LOWEST_TESTS := \
	build/test_changing_models.py \
	explain/test_report.py::test_a_backfill_that_is_not_built_yet_has_a_report \
	landing/formats/test_files_as_saved.py \
	landing/test_pulls.py::TestPostgres::test_values_arrive_exactly_and_days_begin_in_the_projects_zone \
	ledger/test_format.py \
	publish/test_notices.py::test_a_busy_server_is_tried_again \
	review/test_sign_in.py::test_an_owner_signs_in_with_pkce_and_the_ledger_keeps_issuer_and_subject \
	review/test_sign_in.py::test_a_token_that_is_not_for_this_sign_in_is_refused \
	team/test_publishing.py::test_every_kind_of_value_arrives_as_it_is \
	team/test_stopping_a_worker.py::test_workers_exit_though_the_broker_is_gone

# The last of TESTED_VERSIONS in defs/instance.py. constraints.txt has the first, which all other tests run on.
NEWEST_DAGSTER := 1.13.35
NEWEST_TESTS := \
	defs/test_private.py \
	defs/test_definitions.py::test_a_launch_publishes_and_records_each_day_once \
	defs/test_definitions.py::test_it_merges_into_another_project_whose_assets_read_only_what_is_published \
	defs/test_history.py::test_each_command_shows_as_it_ended_though_its_backfill_has_moved_on \
	defs/test_ui.py::test_a_range_backfill_publishes_with_its_lineage_and_each_days_checks

# Each test is in exactly one of these three.
QUICK := not slow and (quick or not thorough)
THOROUGH := not slow and thorough and not quick
SLOW := slow
# Projects are made in memory if /dev/shm has 2 GB free. The slow tests, which crash and kill, stay on disk.
IN_MEMORY = $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 2000000 { print "TMPDIR=/dev/shm" }')
PYTEST_IN_MEMORY = $(IN_MEMORY) $(BIN)/pytest -q -n auto -o tmp_path_retention_policy=failed

.PHONY: install demo ui test test-slow test-lowest test-newest team-demo lint benchmarks docs

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "This needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The provider that the tests sign in with. It needs an older Authlib than the product does.
.venv-openid: | $(INSTALLED)
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --python $@ oidc-provider-mock==0.3.4 authlib==1.6.12 || (rm -r $@ && false)

demo: install
	$(BIN)/backfill demo

ui: install
	$(BIN)/backfill --project backfill-demo ui

test: install .venv-openid
	$(PYTEST_IN_MEMORY) -m '$(QUICK)'

# The other cases of each feature. Then Chromium, crashes, races, real data, dbt and the team's servers.
# What a machine lacks is skipped, with the reason; with BACKFILL_REQUIRE_SERVICES=1 it fails.
test-slow: install .venv-openid
	$(PYTEST_IN_MEMORY) -m '$(THOROUGH)'
	$(BIN)/pytest -q -n 2 --dist loadfile -m '$(SLOW)'

# The oldest release of each dependency that pyproject.toml allows, and that has a wheel for this Python.
test-lowest: install .venv-openid
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --only-binary :all: --editable '.[team]'
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraint constraints.txt pytest pytest-xdist hypothesis xlsxwriter
	$(LOWEST)/bin/pytest -q -n 2 --dist loadfile $(addprefix backfill_assets_tests/,$(LOWEST_TESTS))

# The newest tested Dagster, in front of the installed one. Its webserver and integrations stay as they are.
test-newest: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .dagster-newest --no-deps \
		$(addsuffix ==$(NEWEST_DAGSTER),dagster dagster-pipes dagster-shared)
	PYTHONPATH=$(CURDIR)/.dagster-newest $(BIN)/pytest -q -n 2 $(addprefix backfill_assets_tests/,$(NEWEST_TESTS))

# PostgreSQL, Redis, SeaweedFS, workers and sign-in on loopback. FAULTS=1 also kills a worker and crashes PostgreSQL.
# KILLS=20 instead kills that many workers in a row.
team-demo: install .venv-openid
	$(BIN)/python -m backfill_assets_tests.team.demo $(if $(FAULTS),--faults) $(if $(KILLS),--kills $(KILLS))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: install
	$(BIN)/python -m benchmarks

docs: install
	$(BIN)/python docs/write_reference.py
