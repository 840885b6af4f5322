PYTHON ?= python3
BIN := .venv/bin

# The tests start hundreds of processes, and each takes twice as long without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-resilience test-node test-takeover test-frameworks test-operators test-tools test-autoscalers test-browser soak lint manifests docs

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Pyroclast needs Python 3.11 or later; name one with PYTHON=...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"  # older ones are slow to resolve
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	@touch $@

# ARGS goes to the command, as in `make demo ARGS=--existing` or `make test ARGS=tests/certs`.
demo: install
	$(BIN)/pyroclast demo $(ARGS)

# Installs, upgrades, outages and load. Most of these tests start a sandbox of their own.
RESILIENCE := tests/e2e/install tests/e2e/sandbox tests/e2e/resilience tests/faults tests/benchmarks

# Kubernetes' programs then spend less time collecting garbage, and use more memory.
test test-resilience: export GOGC = 400

# Each worker has a sandbox of its own. Three keep two cores busy while some tests wait for a timer.
test: install
	$(BIN)/pytest -q -n 3 --dist loadfile $(addprefix --ignore=,$(RESILIENCE)) $(ARGS)

test-resilience: install
	$(BIN)/pytest -q -n 2 --dist loadfile $(RESILIENCE) $(ARGS)

# Needs root, and the packages that docs/contributing/testing.md lists.
test-node: install
	$(BIN)/pytest -q --timeout 1200 tests/node $(ARGS)

# Needs PYROCLAST_VOLCANO, the folder that docs/contributing/testing.md describes.
test-takeover: install
	$(BIN)/pytest -q --timeout 900 tests/takeover $(ARGS)

# Needs the same as test-node. The first run builds the frameworks' images.
test-frameworks: install
	$(BIN)/pytest -q --timeout 1800 tests/frameworks $(ARGS)

# Needs the same as test-frameworks, and the programs that docs/contributing/testing.md lists.
test-operators: install
	$(BIN)/pytest -q -rs --timeout 1800 tests/operators $(ARGS)

# Needs the programs that docs/contributing/testing.md lists.
test-tools: install
	$(BIN)/pytest -q -rs --timeout 900 tests/tools $(ARGS)

# Needs the programs that docs/contributing/testing.md lists. Karpenter listens on every
# address, so the tests run in a network namespace, and Kubernetes is fetched before that.
test-autoscalers: install
	$(BIN)/python -c 'from sandbox import programs; programs.locate()'
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh \
		$(BIN)/pytest -q -rs --timeout 900 tests/autoscalers $(ARGS)

test-browser: install
	$(BIN)/pytest -q -m browser $(ARGS)

soak: install
	$(BIN)/python -m tests.faults.soak $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

manifests: install
	$(BIN)/python -m manifests

# The reference pages that are generated from the code.
docs: install
	$(BIN)/python -m docgen
