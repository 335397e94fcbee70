PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-exports test-oldest test-newest test-free-threaded lint bench bench-web cuda

demo: .venv/demo-ready
	$(BIN)/python examples/demo.py
	$(BIN)/upsweep bench --quick

test: .venv/dev-ready node_modules/ready
	$(BIN)/pytest -n auto --maxprocesses 4

test-exports: .venv/dev-ready node_modules/ready
	UPSWEEP_TEST_EVERY_EXPORT=1 $(BIN)/pytest -n auto --maxprocesses 4 tests/export

# The CPU back end at each end of the range that pyproject.toml allows. These need micromamba.
OLDEST = $(shell sed -n '/^dependencies/{s/>=/==/g; s/.*\[//; s/[],]//g; p;}' pyproject.toml)
test-oldest: VERSION := 3.11
test-oldest: PACKAGES = $(OLDEST) torch==2.13.0
test-newest: VERSION := 3.15
# The PyTorch that the tests use has no build for it.
test-newest: WITHOUT := -k 'not (pytorch or floating_point_flags)'
test-oldest test-newest:
	micromamba create -qy -p ./build/$@ --override-channels -c conda-forge python=$(VERSION) pip
	build/$@/bin/pip install --quiet --editable ".[cuda,webgpu]" $(PACKAGES) \
		hypothesis ml_dtypes pandas psutil pytest scipy
	build/$@/bin/pytest --backends cpu $(WITHOUT) tests/conformance \
		$(patsubst %,tests/test_%.py,cpu errors fuzzing masked reliability run shortcuts)

test-free-threaded:
	micromamba create -qy -p ./build/$@ --override-channels -c conda-forge python-freethreading=3.14 pip
	build/$@/bin/pip install --quiet --editable . numba pandas pytest
	PYTHON_GIL=0 build/$@/bin/pytest --noconftest -rs tests/test_threads.py

lint: .venv/dev-ready node_modules/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	npm run --silent lint

bench: .venv/dev-ready
	$(BIN)/upsweep bench

bench-web: .venv/demo-ready node_modules/ready
	$(BIN)/upsweep export web build/web --only 'cumsum_*32' --only 'cumprod_*32' --only 'linear*_f32'
	node tools/bench.js build/web

# Installs nothing: it uses the packages that $(PYTHON) has.
cuda: export PYTHONPATH := $(CURDIR)/src
cuda: export XLA_PYTHON_CLIENT_PREALLOCATE := false
cuda:
	$(PYTHON) -m pytest -p no:benchmark -n 4 --gpu --backends cuda tests/conformance tests/test_cuda.py
	$(PYTHON) -m upsweep bench --backend cuda

.venv/demo-ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet --editable ".[plot,pandas,polars]" bottleneck
	touch $@

.venv/dev-ready: .venv/demo-ready
	$(BIN)/pip install --quiet --group dev --editable ".[bench,cuda,webgpu,webgl,wasm]"
	touch $@

node_modules/ready: package-lock.json
	npm ci --ignore-scripts --loglevel=error
	touch $@
