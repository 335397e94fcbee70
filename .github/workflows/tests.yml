name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  everything:
    name: Every back end, Wine and the oldest versions
    runs-on: ubuntu-24.04
    # The packages have Debian's names, and only root installs them.
    container: python:3.11-bookworm
    timeout-minutes: 60
    env:
      # PyPI's PyTorch for Linux would bring gigabytes of CUDA.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  intel-mac:
    # PyTorch and JAX have no wheels for it.
    name: macos-15-intel, the conformance suite
    runs-on: macos-15-intel
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install --upgrade "pip>=25.1"
      - run: python -m pip install --prefer-binary --group test ".[pandas,polars]"
      - run: upsweep check
      - run: python -m pytest -n auto --backends cpu -k "not pytorch" tests/conformance

  systems:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.11", "3.13"]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install the package, not editable
        run: |
          python -m pip install --upgrade "pip>=25.1"
          python -m pip install torch --index-url https://download.pytorch.org/whl/cpu
          python -m pip install --group test ".[torch,jax,wasm,dask,pandas,polars,xarray]"
      - name: Compare each back end with the reference
        working-directory: ${{ runner.temp }}
        run: upsweep check
      - name: Test the CPU and WebAssembly
        run: python -m pytest -n auto --backends cpu,wasm @tests/portable.txt
