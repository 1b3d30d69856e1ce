PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-drivers test-rusticl test-compilers test-wheel test-lowest test-wine clean

demo: .venv/installed
	@mkdir -p out
	$(BIN)/clconv run samples/features.npy samples/weights.npy --pad 1 --algo winograd -o out/demo.h5 --check --force

test: .venv/installed
	$(BIN)/pytest --numprocesses auto -m 'not slow and not tiny'

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	for system in linux win32 darwin; do $(BIN)/mypy --platform $$system --cache-dir .mypy_cache/$$system || exit; done

# These need Debian's oclgrind and pocl-opencl-icd, or the like. PoCL builds slowly, so it gets only the kernels for CPUs.
test-drivers: .venv/installed
	CLCONV_DEVICE=oclgrind oclgrind --data-races --local-mem-size 131072 $(BIN)/pytest --numprocesses auto -m tiny
	CLCONV_DEVICE='portable computing' $(BIN)/pytest --numprocesses auto tests/test_contract.py tests/test_stencil.py tests/test_transpose_contract.py \
		tests/test_api.py::test_a_layer_with_one_filter_builds_with_vectors_of_one_item tests/test_pool.py tests/test_gradient_contract.py \
		tests/test_fft.py::test_little_memory_gives_smaller_blocks_and_several_slabs \
		-k '((-vector or -last) and edge) or not (test_contract or gradient_contract or gpu or meagre or V12)'

# It needs Mesa's rusticl, as in Debian 13's mesa-opencl-icd. Left out is what llvmpipe is never given: float64, the twins
# of tensor cores, and the solvers that its device data declines. The test of tiles would take minutes.
test-rusticl: .venv/installed
	RUSTICL_ENABLE=llvmpipe CLCONV_DEVICE=rusticl $(BIN)/pytest --numprocesses auto \
		tests/test_tiny.py tests/test_displays.py tests/test_deconvolution.py tests/test_fft.py \
		-k 'not (test_fft or no_fft or mma or patches or boxes or thin or bands or limits or tiles or vector or bfloat16 or -last or fused_filter) or (every_way and plain)'

# It needs Debian 12's clang-15, rocm-device-libs, libclc-15 and intel-opencl-icd, and NVIDIA's ptxas.
test-compilers: .venv/installed
	PYTHONPATH=. $(BIN)/python tests/compilers.py

# From outside the checkout, with only the wheel's own dependencies. The CPU runtime is large, so it is borrowed.
test-wheel: .venv/installed
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir "$$folder" . && cp samples/*.npy "$$folder" && \
	$(PYTHON) -m venv "$$folder/venv" && cd "$$folder" && mkdir no-drivers && \
	venv/bin/pip install --quiet --no-compile *.whl && venv/bin/python -m clconv --version && \
	OCL_ICD_VENDORS=no-drivers OCL_ICD_FILENAMES='$(CURDIR)/.venv/lib/libintelocl.so' CLCONV_CACHE_DIR=cache \
		venv/bin/clconv run features.npy weights.npy --pad 1 -o out.h5 --check

# With each dependency at the oldest version that pyproject.toml allows. The tests of kernels alone are left out.
KERNEL_TESTS := accuracy compose contract epilogue general gradient_contract plans properties search stencil tensor_cores tiny transpose_contract transposed vectors
test-lowest: .venv/installed
	$(PYTHON) -m venv out/lowest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > out/lowest/pins.txt
	out/lowest/bin/pip install --quiet --constraint out/lowest/pins.txt --editable '.[test]'
	OCL_ICD_FILENAMES='$(CURDIR)/.venv/lib/libintelocl.so' \
		out/lowest/bin/pytest --numprocesses auto $(KERNEL_TESTS:%=--ignore tests/test_%.py)

# Windows's Python, with the quick tests. It needs Debian's wine and wine64, and micromamba.
LONG_TESTS := $(KERNEL_TESTS) compound deconvolution displays fft manual ndimage selftest
test-wine: .venv/installed
	tests/wine.sh -m pytest -m 'not slow and not tiny' $(LONG_TESTS:%=--ignore tests/test_%.py)

clean:
	rm -rf .venv out

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[cpu,test,lint]'
	@touch $@
