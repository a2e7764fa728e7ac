PYTHON ?= python3
BIN := .venv/bin
FOLDERS := cli client conf core deploy report server simulation strategies

.PHONY: demo test bench lint

demo: .venv/.installed
	$(BIN)/frugalfed simulate

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 3 --maxschedchunk 1

bench: .venv/.installed-dev
	$(BIN)/python benchmarks

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=.venv/view $(BIN)/mypy -p frugalfed
	PYTHONPATH=.venv/view $(BIN)/lint-imports --no-logo

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

# mypy and editors cannot follow the package-dir mapping, so they get the package as links.
.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	rm -rf .venv/view && mkdir -p .venv/view/frugalfed
	for each in $(FOLDERS) api/*.py api/py.typed; do ln -s "../../../$$each" .venv/view/frugalfed/; done
	touch $@ .venv/.installed
