PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/demo-ready
	$(BIN)/python examples/demo.py
	$(BIN)/upsweep bench --quick

test: .venv/dev-ready
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/dev-ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/dev-ready
	$(BIN)/upsweep bench

.venv/demo-ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet --editable ".[plot]"
	touch $@

.venv/dev-ready: .venv/demo-ready
	$(BIN)/pip install --quiet --group dev --editable ".[bench]"
	touch $@
