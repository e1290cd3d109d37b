PYTHON ?= python3
BIN := .venv/bin
CORES ?= all
DEVICE ?= cpu
# TORCH=cpu, cu126 or cu130 takes that build from PyTorch's own index, in place of PyPI's.
TORCH_INDEX ?= https://download.pytorch.org/whl

.PHONY: install demo test test-slow lint bench gpu-kit bench-gpu

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt $(TORCH:%=.venv/torch-%)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[fast,test,lint]'
	touch $@

.venv/torch-%: constraints.txt
	$(PYTHON) -m venv .venv
	grep -E '^torch(vision)?==' constraints.txt > .venv/pins.txt
	$(BIN)/pip install --force-reinstall --index-url $(TORCH_INDEX)/$* --requirement .venv/pins.txt
	rm -f .venv/torch-*
	touch $@

demo: install
	$(BIN)/snakemake --cores $(CORES)
	@$(BIN)/showtell show reports/demo_m2-small.json reports/demo_soft-small.json

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m 'not slow'

# A third process, since the one with Slurm's tests mostly waits.
test-slow: install
	$(BIN)/pytest --numprocesses 3 --dist loadgroup -m slow --durations 12

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/speed.py --device $(DEVICE) $(ROWS)

# What a bare GPU machine lacks, for its Python. Make it where there is a network, and take it along.
KIT_PYTHON ?= 3.12
gpu-kit:
	rm -rf .gpu-kit
	$(PYTHON) -m pip install --target .gpu-kit --python-version $(KIT_PYTHON) --only-binary :all: \
		--no-compile --constraint constraints.txt beautifulsoup4 filelock platformdirs pydantic

bench-gpu: DEVICE = cuda
bench-gpu: PYTHON := $(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON))
bench-gpu: export PYTHONPATH = $(CURDIR)/src$(if $(wildcard .venv/installed),,:$(CURDIR)/.gpu-kit)
bench-gpu:
	$(PYTHON) -m pytest -q -k $(DEVICE) tests/test_devices.py
	$(PYTHON) benchmarks/speed.py --device $(DEVICE) --minutes 6 $(ROWS)
