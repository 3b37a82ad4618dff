# Needs only Python 3.11 or later. Each target installs what it uses into a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint wheel oracles

run: $(VENV)/has-jittir
	$(BIN)/python examples/pad_tile_crop.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto

lint: $(VENV)/has-dev
	$(BIN)/ruff check . .ci
	$(BIN)/ruff format --check . .ci
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds dist/, and checks the wheel away from the checkout.
wheel: $(VENV)/has-dev
	rm -rf build dist jittir.egg-info
	$(BIN)/python -m build --quiet
	$(BIN)/python .ci/check_wheel.py dist/*.whl

# TVM and isl, which some tests compare with.
oracles: $(VENV)/has-oracles

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-jittir: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/has-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
