PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 3 --maxschedchunk 1

.PHONY: demo test test-system bench gpu-check lint

demo: .venv/.installed
	$(BIN)/frugalfed simulate

test: .venv/.installed-dev
	$(PYTEST) -m "not system"

test-system: .venv/.installed-dev
	$(PYTEST) -m system

bench: .venv/.installed-dev
	$(BIN)/python benchmarks

gpu-check: .venv/.installed-dev
	$(BIN)/python benchmarks/gpu_check.py $(FLAGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python scripts/licences.py --quiet

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	scripts/cpu-torch $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@ .venv/.installed
