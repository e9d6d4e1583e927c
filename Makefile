PYTHON ?= python3
TARGET ?= conv2d
# Only from the command line: many shells export a PORT that is no serial port.
PORT :=
BIN := .venv/bin
FOLDERS := golden isa rtlgen sim tb
# Each worker takes a run of neighbouring tests, which share fixtures and builds.
PYTEST := $(BIN)/pytest -n logical --dist worksteal
# Or each of the hundreds of processes that the tests start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: sim fuzz regress synth prove test test-long lint bench clean

sim: .venv/base
	@$(BIN)/bittrue sim "$(TARGET)" $(if $(BACKEND),--backend "$(BACKEND)") $(ARGS)

fuzz: .venv/base
	@$(BIN)/bittrue fuzz $(if $(BACKEND),--backend "$(BACKEND)") $(ARGS)

regress: .venv/base
	@$(BIN)/bittrue regress $(if $(SUITE),"$(SUITE)") $(if $(PORT),--port "$(PORT)") $(ARGS)

synth: .venv/synth
	@$(BIN)/bittrue synth "$(TARGET)" $(if $(PART),--part "$(PART)") $(if $(BOARD),--board "$(BOARD)") $(ARGS)

prove: .venv/prove
	@$(BIN)/bittrue prove "$(TARGET)" $(ARGS)

test: .venv/dev
	$(PYTEST) -m "not long" $(ARGS)

test-long: .venv/triton
	$(PYTEST) -m long $(ARGS)

# mypy and import-linter do not read pyproject's package map, so they get the folders as one tree.
lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p build/tree/bittrue
	@find build/tree/bittrue -maxdepth 1 -type l -delete
	@cd build/tree/bittrue && ln -s ../../../bittrue/* $(FOLDERS:%=../../../%) .
	$(BIN)/mypy -p bittrue
	cp pyproject.toml build/tree && cd build/tree && ../../$(BIN)/lint-imports --no-logo
	$(BIN)/python -m bittrue.tb.lint_all

# Only the triton benchmark needs PyTorch.
bench: $(if $(filter triton,$(or $(ARGS),triton)),.venv/triton,.venv/dev)
	$(BIN)/python benchmarks/run.py $(ARGS)

clean:
	rm -rf build .venv

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/synth: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sdram,synth]'
	@touch .venv/base $@

.venv/prove: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[prove]'
	@touch .venv/base $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch .venv/base .venv/synth .venv/prove $@

# pip takes PyTorch's CPU build wherever one of its indexes has it, and otherwise a CUDA build.
.venv/triton: .venv/dev tests/frameworks/constraints.txt
	@echo "Installing Triton and PyTorch into .venv"
	$(BIN)/pip install --quiet --constraint constraints.txt --constraint tests/frameworks/constraints.txt --editable '.[triton]'
	@touch $@
