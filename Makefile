# Each target makes the environment that it needs. Only Python 3.11+ and make are required.
PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin

.PHONY: demo test test-spark spark lint check-wheel check-git promises benchmarks oracles

demo: .venv/.installed
	$(BIN)/calibrant demo

test: .venv/.installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup

# Spark is large and needs Java 17, so only these two install it. `make test` then runs its tests.
spark: .venv/.installed-spark

test-spark: spark
	CALIBRANT_REQUIRE_SPARK=1 $(BIN)/pytest tests/spark

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel check-git: check-%: .venv/.installed-dev
	$(BIN)/python .ci/check_install.py $*

promises: .venv/.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m promises

benchmarks: .venv-peers/.installed
	$(PEERS)/python -m benchmarks.delay
	$(PEERS)/python -m benchmarks

oracles: .venv-peers/.installed
	$(PEERS)/pytest benchmarks/oracles.py -W default

.venv/.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@

.venv/.installed-spark: .venv/.installed-dev
	$(BIN)/pip install --quiet --editable ".[spark]"
	touch $@

.venv-peers/.installed: pyproject.toml benchmarks/requirements.txt
	test -x $(PEERS)/pip || $(PYTHON) -m venv .venv-peers
	$(PEERS)/pip install --quiet --editable . pytest --requirement benchmarks/requirements.txt
	touch $@
