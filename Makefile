PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4
# The targets for other Pythons run one case in so many. A sample has no slow ones.
SAMPLE ?= 1
SAMPLED := $(if $(filter-out 1,$(SAMPLE)),--sample $(SAMPLE) -m "not slow")
# Containers often set this, and then each process that a test starts would compile PyTorch anew.
unexport PYTHONDONTWRITEBYTECODE
# In an empty environment the shell has a PATH of its own, and make has none.
export PATH := $(or $(PATH),$(shell echo "$$PATH"))

.PHONY: demo test test-slow test-exports test-oldest test-windows test-newest test-free-threaded
.PHONY: lint lint-workflows bench bench-web all-packages test-packages slow-packages wine-packages
.PHONY: venv-package node-modules wheel

demo: .venv/demo-ready
	$(BIN)/python examples/demo.py
	$(BIN)/upsweep bench --quick

test: test-packages .venv/dev-ready
	$(PYTEST) -m "not slow"

test-slow: slow-packages .venv/dev-ready node-modules
	$(PYTEST) -m slow

test-exports: slow-packages .venv/dev-ready node-modules
	UPSWEEP_TEST_EVERY_EXPORT=1 $(PYTEST) tests/export

lint: .venv/dev-ready node_modules/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --follow-imports silent --cache-dir .mypy_cache/win32 src/upsweep/_system.py
	$(BIN)/lint-imports --no-cache
	npm run --silent lint

bench: .venv/dev-ready
	$(BIN)/upsweep bench

bench-web: .venv/demo-ready node_modules/ready
	$(BIN)/upsweep export web build/web --only 'cumsum_*32' --only 'cumprod_*32' --only 'linear*_f32'
	node tools/bench.js build/web

# The next five need micromamba.
test-oldest: test-packages wheel
	tools/test-oldest $(SAMPLED)

test-windows: wine-packages wheel
	tools/test-windows $(SAMPLED)

# The PyTorch that the tests use has no build for this Python, and Hypothesis warns about itself.
test-newest:
	micromamba create -qy -p ./build/$@ --override-channels -c conda-forge python=3.15 pip
	build/$@/bin/pip install --quiet --editable ".[cuda,webgpu,wasm,pandas,polars]" --group test
	build/$@/bin/pytest --backends cpu -m "not slow" --sample $(SAMPLE) \
		-W 'ignore:It looks like `register_random`' tests/conformance \
		$(patsubst %,tests/test_%.py,cpu fuzzing masked reliability run shortcuts system)

test-free-threaded:
	micromamba create -qy -p ./build/$@ --override-channels -c conda-forge python-freethreading=3.14 pip
	build/$@/bin/pip install --quiet --editable . numba pandas pytest
	PYTHON_GIL=0 build/$@/bin/pytest --noconftest -rs tests/test_threads.py

lint-workflows:
	micromamba create -qy -p ./build/actionlint --override-channels -c conda-forge actionlint
	build/actionlint/bin/actionlint

include tools/gpu.mk

# Debian's packages, which are installed only by root. Tests that lack one say so.
# The redirection makes make use a shell, which finds Python even with no PATH.
FOR_TESTS := git gcc g++ libc6-dev qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross \
	mesa-vulkan-drivers libvulkan1 libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri \
	$(if $(filter /usr,$(shell $(PYTHON) -c 'import sys; print(sys.base_prefix)' </dev/null)),python3-dev) \
	$(if $(shell command -v rustc),,'rustc-web|rustc')
FOR_SLOW_TESTS := $(FOR_TESTS) chromium $(if $(shell command -v node),,nodejs npm)
FOR_WINE := wine wine64 binutils-mingw-w64-x86-64

test-packages:
	@tools/apt-install $(FOR_TESTS)

slow-packages:
	@tools/apt-install $(FOR_SLOW_TESTS)

wine-packages:
	@tools/apt-install $(FOR_WINE)

all-packages:
	@tools/apt-install $(FOR_SLOW_TESTS) $(FOR_WINE)

# Debian's Python lacks `venv` until this is there.
venv-package:
	@$(PYTHON) -c "import ensurepip" 2>/dev/null || tools/apt-install python3-venv

# Python compiles the few modules that are used sooner than pip would compile them all.
.venv/demo-ready: pyproject.toml | venv-package
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet --no-compile --editable ".[plot,pandas,polars]" bottleneck
	touch $@

.venv/dev-ready: .venv/demo-ready
	$(BIN)/pip install --quiet --no-compile --group dev --editable ".[bench,cuda,webgpu,webgl,wasm]"
	touch $@

node_modules/ready: package-lock.json
	npm ci --ignore-scripts --loglevel=error
	touch $@

node-modules:
	@if command -v npm >/dev/null; then $(MAKE) --silent node_modules/ready; fi

wheel: .venv/dev-ready
	$(BIN)/hatchling build --target wheel --clean --directory build/wheel
