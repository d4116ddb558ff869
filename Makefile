PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Tests run side by side, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q
GLUONTS_TESTS := build/gluonts-0.17.0/test

.PHONY: demo test lint test-full test-slow test-gluonts test-gluonts-0.16 notebooks bench

demo: $(VENV)/base.installed
	$(BIN)/gluonts-eval demo --out runs/demo

test: $(VENV)/dev.installed
	$(PYTEST) -n 2

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What is too slow for `make test`. It needs Chromium on the PATH.
test-full: test-slow test-gluonts test-gluonts-0.16

test-slow: $(VENV)/dev.installed $(VENV)/notebooks.installed
	$(PYTEST) -n 2 -m slow tests

# GluonTS's own tests of its evaluation API, with our classes swapped in.
test-gluonts: $(VENV)/dev.installed $(GLUONTS_TESTS)
	$(PYTEST) -c /dev/null -p no:cacheprovider -p tests.swap_in --noconftest -W ignore \
		$(GLUONTS_TESTS)/evaluation $(GLUONTS_TESTS)/model/test_evaluation.py

test-gluonts-0.16: $(VENV)/dev.installed
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target build/gluonts-0.16 gluonts==0.16.2
	PYTHONPATH=build/gluonts-0.16 $(BIN)/python -c "import gluonts; assert gluonts.__version__ == '0.16.2'"
	PYTHONPATH=build/gluonts-0.16 $(PYTEST) -n 2 tests/dropin

notebooks: $(VENV)/notebooks.installed
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter-execute --inplace notebooks/*.ipynb

# All of them take about an hour; name some with BENCH="kernel evaluator".
bench: $(VENV)/dev.installed
	$(BIN)/python -m benchmarks $(BENCH)

$(GLUONTS_TESTS): | $(VENV)/dev.installed
	$(BIN)/python -m pip download --quiet --no-deps --no-binary gluonts --dest build gluonts==0.17.0
	tar -xzf build/gluonts-0.17.0.tar.gz -C build gluonts-0.17.0/test/evaluation gluonts-0.17.0/test/model/test_evaluation.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/base.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@ $(VENV)/base.installed
