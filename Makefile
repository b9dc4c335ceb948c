# Each target sets up what it needs in .venv. Only Python 3.11+ and make are required.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lowest lint docs bench

demo: .venv/.installed
	$(BIN)/shrinkcast shrink examples/batting_1970.csv --unit player

# One BLAS thread for each test process: they already fill the cores.
test: .venv/.installed-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

lowest: .venv/.installed-lowest
	PYTHON=$(PYTHON) .ci/lowest

lint: .venv/.installed-lint .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.installed-docs
	$(BIN)/zensical build --strict

bench: .venv-bench/.installed
	.venv-bench/bin/python benchmarks/speed.py

$(BIN)/python .venv-bench/bin/python:
	$(PYTHON) -m venv $(@:/bin/python=)

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

# The peers pin their own versions, so they are kept apart from the tests.
.venv-bench/.installed: pyproject.toml | .venv-bench/bin/python
	.venv-bench/bin/python -m pip install --quiet --editable ".[bench]"
	@touch $@
