PYTHON ?= python3
WORKERS ?= 2
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test kernels lint bench

demo: $(VENV)/.installed
	$(BIN)/tsadaemon demo

# Each worker has one core, on which the libraries' own threads would only spin.
test: kernels
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive \
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal $(ARGS)

kernels: $(VENV)/.developing
	$(BIN)/python -m tests.compile_kernels

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: $(VENV)/.developing .venv-peers/.installed
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.developing: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable '.[train,cluster]'
	touch $@ $(VENV)/.installed

# ANDES is GPL and the peers are slow to install, so they stay apart from the product.
.venv-peers/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers.txt
	touch $@
