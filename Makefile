PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LAYERS := adapters app corpus history ledger oracles profiles replay schemas

.PHONY: test lint types

test: lint types
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy does not follow the package-dir mapping, so it gets the same tree made of links.
types: $(VENV)/test.stamp
	@mkdir -p .mypy/ace
	@for layer in $(LAYERS); do ln -sfn ../../$$layer .mypy/ace/$$layer; done
	cd .mypy && MYPYPATH=. ../$(BIN)/mypy --strict --config-file ../pyproject.toml -p ace

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[$*]'
	@touch $@
