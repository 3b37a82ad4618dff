# Needs only Python 3.11 or later. Each target installs what it uses into a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable

.PHONY: run test fuzz platforms lint wheel oracles everything bench bench-quick bench-report

# ARGS may name a photograph of your own.
run: $(VENV)/has-examples
	$(BIN)/python examples/detector.py $(ARGS)

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto

# The generated tests again, ROUNDS times as many, and a sweep at real sizes. Those from SEED on are new ones.
ROUNDS ?= 7
SEED ?= 1000
GENERATED_TESTS := tests/fuzz tests/arith tests/trace tests/tvm_oracle tests/mlir tests/tiling/test_round_trip.py \
	tests/script/test_script_mutations.py tests/layout/test_layout_cancelling.py tests/threads/test_threaded_kernels.py \
	tests/passes/test_hard_loops.py tests/ops/test_ops_resize.py tests/libraries tests/codegen/test_codegen_targets.py
fuzz: $(VENV)/has-test $(VENV)/has-oracles
	JITTIR_FUZZ_ROUNDS=$(ROUNDS) JITTIR_FUZZ_SEED=$(SEED) $(BIN)/python -m pytest -n auto -q $(GENERATED_TESTS) $(ARGS)

# Runs SLICE of the tests on other hosts, and sets them up first. See .ci/python-on for what that needs.
PLATFORMS ?= 3.14 3.15 3.14t windows aarch64
SLICE ?= tests/test_tour.py tests/runtime tests/threads tests/codegen tests/dispatch tests/fuzz/test_random_stages.py
platforms:
	set -e; for host in $(PLATFORMS); do .ci/python-on $$host -m pytest -q -p no:cacheprovider $(SLICE) $(ARGS); done

lint: $(VENV)/has-dev
	$(BIN)/ruff check . .ci
	$(BIN)/ruff format --check . .ci
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds dist/, and checks the wheel away from the checkout.
wheel: $(VENV)/has-dev $(VENV)/has-examples
	rm -rf build dist jittir.egg-info
	$(BIN)/python -m build --quiet
	$(BIN)/python .ci/check_wheel.py dist/*.whl

# TVM, isl, MLIR and the other libraries that some tests compare with or plug into.
oracles: $(VENV)/has-oracles

# All that CI needs, in one step.
everything: | $(BIN)/python
	$(PIP_INSTALL) ".[test,oracles,dev,bench]"
	touch $(VENV)/has-jittir $(VENV)/has-test $(VENV)/has-oracles $(VENV)/has-examples $(VENV)/has-dev $(VENV)/has-bench

# Saves the run under .benchmarks/ and reports on it. It wants a quiet machine. ARGS go to pytest.
bench: $(VENV)/has-bench $(VENV)/has-peers
	$(BIN)/python -m pytest benchmarks -rs --benchmark-autosave --benchmark-columns=median,iqr,rounds $(ARGS)
	$(BIN)/python -m benchmarks.report

# Checks results and the report; its times mean little. Peers that are not installed are skipped.
bench-quick: $(VENV)/has-bench
	mkdir -p .benchmarks
	$(BIN)/python -m pytest benchmarks -q --quick --benchmark-quiet --benchmark-max-time=0.05 \
		--benchmark-json=.benchmarks/quick.json $(ARGS)
	$(BIN)/python -m benchmarks.report .benchmarks/quick.json --html .benchmarks/quick.html

# From RUN, or else the newest saved run.
bench-report: $(VENV)/has-bench
	$(BIN)/python -m benchmarks.report $(RUN) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-jittir: setup.cfg | $(BIN)/python
	$(PIP_INSTALL) .
	touch $@

$(VENV)/has-%: setup.cfg | $(BIN)/python
	$(PIP_INSTALL) ".[$*]"
	touch $@
