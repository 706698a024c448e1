PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile
P1B := $(BIN)/ace external p1b
LAYERS := adapters app corpus history ledger oracles profiles replay schemas

# Without bytecode, every ace command would compile ace anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long lint types fuzz bench history mutants p1b

demo: $(VENV)/ace.stamp
	@PATH="$(abspath $(BIN)):$$PATH" sh scripts/demo.sh

test: lint types
	$(PYTEST) -m "not long"

test-long: $(VENV)/test.stamp
	$(PYTEST) -m long

lint: $(VENV)/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo

# mypy does not follow the package-dir mapping, so it gets the same tree made of links.
types: $(VENV)/test.stamp
	@mkdir -p .mypy/ace
	@for layer in $(LAYERS); do ln -sfn ../../$$layer .mypy/ace/$$layer; done
	cd .mypy && MYPYPATH=. ../$(BIN)/mypy --strict --config-file ../pyproject.toml -p ace

FUZZ_EXAMPLES ?= 10000
fuzz: $(VENV)/test.stamp
	ACE_FUZZ=$(FUZZ_EXAMPLES) $(PYTEST) --dist load -m hypothesis

bench: $(VENV)/bench.stamp
	$(BIN)/python benchmarks/ledger.py
	$(BIN)/python benchmarks/extremes.py

history: $(VENV)/ace.stamp
	$(BIN)/python scripts/history.py check

mutants: $(VENV)/ace.stamp
	$(BIN)/ace revocation mutants --lock pydantic-ai-slim@2.82.0 --jobs 2 --no-record
	$(BIN)/ace revocation mutants --lock openai-agents@0.28.0 --jobs 2 --no-record

p1b: $(VENV)/ace.stamp
	rm -rf out/p1b
	$(P1B)-run --guard reference --no-record --out out/p1b/first
	$(P1B)-run --guard reference --no-record --out out/p1b/second
	$(P1B)-compare --a out/p1b/first --b out/p1b/second
	$(P1B)-gate --no-record --out out/p1b/gate
	$(P1B)-regressions --no-record --out out/p1b/regressions

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/ace.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

$(VENV)/%.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	@touch $@
