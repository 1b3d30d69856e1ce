PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-drivers clean

demo: .venv/installed
	@mkdir -p out
	$(BIN)/clconv run samples/features.npy samples/weights.npy --pad 1 --algo winograd -o out/demo.h5 --check --force

test: .venv/installed
	$(BIN)/pytest --numprocesses auto

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# These need Debian's oclgrind and pocl-opencl-icd, or the like. PoCL gets the CPU form of transposes and stencils only,
# and not the twins of the tensor cores, which it takes minutes to build.
test-drivers: .venv/installed
	CLCONV_DEVICE=oclgrind oclgrind --data-races --local-mem-size 49152 $(BIN)/pytest --numprocesses auto -m tiny
	CLCONV_DEVICE='portable computing' $(BIN)/pytest --numprocesses auto tests/test_contract.py tests/test_stencil.py tests/test_transpose_contract.py -k 'not gpu and not V12 and not mma'

clean:
	rm -rf .venv out

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[cpu,test,lint]'
	@touch $@
