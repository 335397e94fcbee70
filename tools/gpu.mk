# For a machine with a GPU, in the order to run them. Each stands alone and installs nothing: it
# uses the packages that $(PYTHON) has.
GPU_TARGETS := cuda-test cuda-sanitize cuda-bench web-gpu-test cuda-profile
.PHONY: cuda $(GPU_TARGETS)

# Each process has its own context on the GPU, so a small one may need fewer.
JOBS ?= auto
GPU_PYTEST = $(PYTHON) -m pytest -p no:benchmark -n $(JOBS) --gpu

$(GPU_TARGETS): export PYTHONPATH := $(CURDIR)/src$(if $(PYTHONPATH),:$(PYTHONPATH))
$(GPU_TARGETS): export XLA_PYTHON_CLIENT_PREALLOCATE := false
# A back end that cannot start must fail here, and not be skipped.
$(GPU_TARGETS): export CI := true

cuda:
	$(MAKE) --keep-going -j1 cuda-test cuda-bench

cuda-test:
	$(GPU_PYTEST) --backends cuda tests/conformance tests/test_cuda.py

cuda-sanitize:
	status=0; for tool in memcheck racecheck; do \
		compute-sanitizer --tool $$tool --error-exitcode 1 --report-api-errors no \
		$(PYTHON) -m upsweep check --backend cuda || status=1; \
	done; exit $$status

cuda-bench:
	$(PYTHON) -m upsweep bench --backend cuda

web-gpu-test:
	$(GPU_PYTEST) --backends webgpu,webgl --every-case -k "not 32_bits_count" tests/conformance \
		tests/test_webgpu.py tests/test_webgl.py

# The passes of one long sum.
cuda-profile:
	ncu --set full $(PYTHON) -c \
		"import numpy as np, upsweep as us; us.cumsum(np.ones(2**28, 'f4'), backend='cuda')"
