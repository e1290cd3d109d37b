PYTHON ?= python3
BIN := .venv/bin
CORES ?= all
DEVICE ?= cpu
SIDE_BY_SIDE := --numprocesses 2 --dist loadfile  # by file, so that one Slurm is started

.PHONY: install demo test test-slow lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test,lint]'
	touch $@

demo: install
	$(BIN)/snakemake --cores $(CORES) --quiet rules host
	@$(BIN)/showtell show reports/demo_m2-small.json reports/demo_soft-small.json

test: install
	$(BIN)/pytest $(SIDE_BY_SIDE) -m 'not slow'

test-slow: install
	$(BIN)/pytest $(SIDE_BY_SIDE) -m slow --durations 12

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/speed.py --device $(DEVICE)
