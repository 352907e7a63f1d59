PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-guards lint bench

demo: .venv/examples
	$(BIN)/python examples/demo.py

test: .venv/dev
	$(BIN)/python -m pytest -q -n auto

# The guards read bytecode, which differs between versions. `test` covers the version in .venv.
test-guards: .venv/dev
	set -e; pythons=$$($(BIN)/python .ci/pythons.py); for python in $$pythons; do \
		venv=.venv-$$(basename $$python); \
		$$python -m venv $$venv; \
		$$venv/bin/python -m pip install -q -e ".[test]"; \
		$$venv/bin/python -m pytest -q tests/compiler/test_guards*.py tests/compiler/test_jit.py -k "not native"; \
	done

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# SUITES is any of: main transforms startup neighbours width families gradbench networks
bench: .venv/examples .venv-peers/ready
	$(BIN)/python -m compileall -q autograd nn
	$(BIN)/python benchmarks/run.py $(SUITES)

# One empty file for each extra marks that it is installed.
.venv/examples .venv/dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e ".[$(@F)]"
	touch $@

# The peers live apart: one of them is also imported as `autograd`.
.venv-peers/ready: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -q -r $<
	touch $@
