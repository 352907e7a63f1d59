PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-guards test-newest test-lifelines test-platforms lint bench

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

# The whole suite on the newest Python, NumPy and SciPy. Without micromamba, it is the newest Python that is installed.
test-newest: .venv/dev
	rm -rf .venv-newest
	if command -v micromamba; then micromamba create -q -y -p ./.venv-newest -c conda-forge python pip; \
	else $$($(BIN)/python .ci/pythons.py --newest) -m venv .venv-newest; fi
	.venv-newest/bin/python -m pip install -q -e ".[examples,test]" nbclient ipykernel pytest-xdist
	.venv-newest/bin/python -m pytest -q -n auto

# lifelines brings HIPS autograd. With deltagrad installed over that, its fits must stay the same.
test-lifelines:
	$(PYTHON) -m venv --clear .venv-lifelines
	.venv-lifelines/bin/python -m pip install -q lifelines pytest hypothesis
	.venv-lifelines/bin/python .ci/lifelines_fits.py save .venv-lifelines/fits.npz
	rm -rf build
	.venv-lifelines/bin/python -m pip install -q ".[fast]"
	.venv-lifelines/bin/python .ci/lifelines_fits.py compare .venv-lifelines/fits.npz
	.venv-lifelines/bin/pytest -q tests/namespaces/test_hips.py

# .ci/emulate says what each platform needs. Pyodide has no llvmlite, threads or processes.
test-platforms:
	.ci/emulate arm64 -q tests/engine tests/compiler/test_native*.py
	.ci/emulate windows -q tests/engine tests/compiler/test_native*.py
	.ci/emulate pyodide -q tests/engine tests/compiler/test_jit.py -k "not (native or threads or process)"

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
