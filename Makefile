# Every target sets up .venv by itself. Pass options on with ARGS, as in `make test ARGS="-k loop"`.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint gradients torch torch-gradients pretrained fuzz zoo large coverage bench portability

demo: .venv/.base
	$(BIN)/python examples/demo.py

test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gradients: .venv/.dev
	PY2ONNX_ALL_ROWS=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 tests/gradients $(ARGS)

torch: .venv/.dev
	OMP_NUM_THREADS=1 PYTHONPATH=tests $(BIN)/python -m pytorch.op_db $(ARGS)
	$(if $(ARGS),,OMP_NUM_THREADS=1 PYTHONPATH=tests $(BIN)/python -m pytorch.module_db)

pretrained: .venv/.dev
	PY2ONNX_ALL_ROWS=1 OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 tests/pretrained
	PYTHONPATH=tests $(BIN)/python -m pretrained.real $(ARGS)

torch-gradients: .venv/.dev
	OMP_NUM_THREADS=1 PYTHONPATH=tests $(BIN)/python -m pytorch.op_db_gradients $(ARGS)

fuzz: .venv/.dev
	$(BIN)/python tests/fuzz/run.py $(ARGS)

zoo: .venv/.dev
	$(BIN)/python tests/zoo/run.py $(ARGS)

large: .venv/.dev
	$(BIN)/python tests/zoo/large.py

coverage: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m ops.coverage_page

bench: .venv/.dev
	$(BIN)/python benchmarks/run.py $(ARGS)

portability: .venv/.openvino
	$(BIN)/python tests/portability/run.py $(ARGS)

.venv/.base: setup.py
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("py2onnx needs Python 3.11 or later: set PYTHON")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	$(BIN)/py2onnx install-chainer
	@touch $@

# chainercv2 would pull in Chainer by a route that fails; its one other need, requests, is in the extra.
.venv/.dev: .venv/.base
	$(PIP) --editable '.[dev]'
	$(PIP) --no-deps chainercv2==0.0.62
	@touch $@

.venv/.openvino: .venv/.dev
	$(PIP) openvino
	@touch $@
