PYTHON ?= python3
BIN := .venv/bin/
INSTALLED := .venv/.installed

include litkiln/pipeline.mk

.PHONY: install test test-gpu lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)python || $(PYTHON) -m venv .venv
	$(BIN)python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

test: $(INSTALLED)
	CUDA_VISIBLE_DEVICES= $(BIN)pytest --numprocesses auto --maxprocesses 8 --dist worksteal

test-gpu: $(INSTALLED)
	$(BIN)pytest -m gpu

lint: $(INSTALLED)
	$(BIN)ruff check
	$(BIN)ruff format --check
	$(BIN)mypy

# `make bench BENCH=sft` runs one. docs/performance.md says what each measures.
BENCH ?= pretrain throughput overhead sft prepare sft_prepare eval_choices eval_code scale
bench: $(INSTALLED)
	for name in $(BENCH); do $(BIN)python -m benchmarks.$$name || exit; done
