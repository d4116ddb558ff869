VENV ?= .venv
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif
# The pinned versions have wheels for Linux from Python 3.11. Elsewhere pip takes the newest that install.
IS_PINNED := import sys; print('yes' * (sys.platform == 'linux' and sys.version_info >= (3, 11)))
PINS = $(if $(shell $(BIN)/python -c "$(IS_PINNED)"),--constraint constraints.txt)
INSTALL = $(BIN)/python -m pip install --quiet --prefer-binary $(PINS)
# Tests run side by side, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q
OVERLAY = rm -rf $@ && $(BIN)/python -m pip install --quiet --no-deps --no-compile --target $@
ON_EVERY_GLUONTS := -m "" tests/test_versions.py tests/dropin tests/models/fast/test_sampler.py
GLUONTS_TESTS := build/gluonts-0.17.0/test

.PHONY: demo test lint test-full test-slow test-gluonts test-versions test-oldest test-gluonts-0.15.1 test-gluonts-0.16.2
.PHONY: docs manual notebooks bench

demo: $(VENV)/base.installed
	$(BIN)/python -m gluonts_eval demo --out runs/demo

test: $(VENV)/dev.installed
	$(PYTEST) -n 2

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What is too slow for `make test`. It needs Chromium on the PATH.
test-full: test-slow test-gluonts test-versions

test-slow: $(VENV)/dev.installed $(VENV)/notebooks.installed
	$(PYTEST) -n 2 -m slow tests

# GluonTS's own tests of its evaluation API, with our classes swapped in.
test-gluonts: $(VENV)/dev.installed $(GLUONTS_TESTS)
	$(PYTEST) -c /dev/null -p no:cacheprovider -p tests.swap_in --noconftest -W ignore \
		$(GLUONTS_TESTS)/evaluation $(GLUONTS_TESTS)/model/test_evaluation.py

# Older packages are laid over the usual ones, so that torch is installed only once.
test-versions: test-oldest test-gluonts-0.15.1 test-gluonts-0.16.2

# Left out: tests that themselves need GluonTS 0.15's batch_size or pandas 2.2's names for frequencies.
test-oldest: build/oldest
	PYTHONPATH=$< EXPECTED_GLUONTS=0.14.3 $(PYTEST) -n 2 $(ON_EVERY_GLUONTS) tests/readers/prices/test_prices.py \
		-k "not (every_axis_matches or the_same_table or same_arguments or monthly_stamps or no_false_gaps)"

# With the NumPy, SciPy and matplotlib that GIFT-Eval pins, and a pyarrow for that NumPy.
test-gluonts-0.15.1: build/gift-eval
	PYTHONPATH=$< EXPECTED_GLUONTS=0.15.1 $(PYTEST) -n 2 $(ON_EVERY_GLUONTS)

test-gluonts-0.16.2: build/gluonts-0.16.2
	PYTHONPATH=$< EXPECTED_GLUONTS=0.16.2 $(PYTEST) -n 2 $(ON_EVERY_GLUONTS)

build/oldest: constraints-oldest.txt | $(VENV)/dev.installed
	$(OVERLAY) --requirement $<

build/gift-eval: constraints-oldest.txt | $(VENV)/dev.installed
	$(OVERLAY) gluonts==0.15.1 $$(grep -E '^(numpy|scipy|matplotlib|pyarrow)==' $<)

build/gluonts-0.16.2: | $(VENV)/dev.installed
	$(OVERLAY) gluonts==0.16.2

docs: $(VENV)/docs.installed
	$(BIN)/python -m mkdocs build --strict

manual: $(VENV)/dev.installed $(VENV)/notebooks.installed
	$(BIN)/python tools/manual.py $(PAGES)

notebooks: $(VENV)/notebooks.installed
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter-execute --inplace notebooks/*.ipynb

# All of them take some hours; name some with BENCH="kernel evaluator".
bench: $(VENV)/dev.installed
	$(BIN)/python -m benchmarks $(BENCH)

$(GLUONTS_TESTS): | $(VENV)/dev.installed
	$(BIN)/python -m pip download --quiet --no-deps --no-binary gluonts --dest build gluonts==0.17.0
	tar -xzf build/gluonts-0.17.0.tar.gz -C build gluonts-0.17.0/test/evaluation gluonts-0.17.0/test/model/test_evaluation.py

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/base.installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable .
	touch $@

$(VENV)/%.installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable ".[$*]"
	touch $@ $(VENV)/base.installed
