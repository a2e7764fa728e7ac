PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-system bench gpu-check lint docs

demo: .venv/.installed
	$(BIN)/frugalfed simulate

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not system" --numprocesses auto --maxprocesses 6 --dist worksteal

test-system: .venv/.installed-dev
	$(BIN)/pytest -m system --numprocesses 3 --maxschedchunk 1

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
	$(BIN)/python scripts/manual --check
	$(BIN)/mkdocs build

docs: .venv/.installed-dev
	$(BIN)/python scripts/manual
	$(BIN)/mkdocs build

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	scripts/cpu-torch $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@ .venv/.installed
