PYTHON ?= python3
TARGET ?= conv2d
BACKEND ?= all
BIN := .venv/bin
FOLDERS := golden isa rtlgen sim tb

.PHONY: sim test lint bench clean

sim: .venv/base
	@$(BIN)/bittrue sim "$(TARGET)" --backend "$(BACKEND)" $(ARGS)

test: .venv/dev
	$(BIN)/pytest -n auto $(ARGS)

# mypy and import-linter do not read pyproject's package map, so they get the folders as one tree.
lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p build/tree/bittrue
	@find build/tree/bittrue -maxdepth 1 -type l -delete
	@cd build/tree/bittrue && ln -s ../../../bittrue/* $(FOLDERS:%=../../../%) .
	$(BIN)/mypy -p bittrue
	cp pyproject.toml build/tree && cd build/tree && ../../$(BIN)/lint-imports --no-logo
	$(BIN)/python -m bittrue.tb.lint

bench: .venv/dev
	$(BIN)/python benchmarks/run.py $(ARGS)

clean:
	rm -rf build .venv

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch .venv/base $@
