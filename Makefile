PYTHON ?= python3
BIN := .venv/bin
# pip compiles on one core, and that takes longer than the install itself.
PIP_OPTIONS := --quiet --disable-pip-version-check --no-compile
COMPILE := $(BIN)/python -m compileall -qq -j0 -x '/tests/' .venv/lib || true

.PHONY: demo test lint

# Write report.html for a real table of 4,454 loan applications.
demo: .venv/.installed
	$(BIN)/gmmclf evaluate data/credit.csv.gz --target target --drop fold -o report.html

# Each test process keeps BLAS to one thread, or the two would compete for the same cores.
# The tests on PostgreSQL are skipped unless GMMCLF_TEST_POSTGRES holds a connection string.
test: .venv/.installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gmmclf needs Python 3.11 or newer; name one with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install $(PIP_OPTIONS) --editable .
	$(COMPILE)
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install $(PIP_OPTIONS) --editable '.[dev]'
	$(COMPILE)
	touch $@ .venv/.installed
