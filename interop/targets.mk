# bench/targets.mk has the environments. TPROC_CORPUS may name a folder of public test files.
.PHONY: interop interop-zarr interop-models sweep-models architectures lint-python

# Against NumPy, ml_dtypes, ONNX Runtime, pyarrow, safetensors and datasets, and those of interop-zarr.
interop: build peers-env interop-zarr
	$(call python,$(PYTHON)) -m pytest interop --ignore interop/models --ignore interop/zarr_stores $(ARGS)

# Against zarr-python, tensorstore and xarray.
interop-zarr: build zarr-env
	$(call python,$(ZARR_PYTHON)) -m pytest interop/zarr_stores $(ZARR_ARGS)

# Against transformers, compressed-tensors and llama.cpp.
interop-models: build models-env
	$(call python,$(MODELS_PYTHON)) -m pytest interop/models $(ARGS)

# Every architecture of the transformers that MODELS_PYTHON has.
sweep-models: build models-env
	$(call python,$(MODELS_PYTHON)) interop/models/architecture_sweep.py $(ARGS)

# The table of architectures. NEWER_PYTHON must have transformers 5, and a compressed-tensors that it accepts.
architectures: models-env
	$(if $(NEWER_PYTHON),,$(error set NEWER_PYTHON to a Python with transformers 5))
	mkdir -p bin
	$(MODELS_PYTHON) interop/models/observe.py bin/transformers4.json
	$(NEWER_PYTHON) interop/models/observe.py bin/transformers5.json --older bin/transformers4.json
	$(MODELS_PYTHON) interop/models/make_table.py bin/transformers4.json bin/transformers5.json > bin/architectures.jsonl
	mv bin/architectures.jsonl internal/model/hf/

lint-python: peers-env
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
