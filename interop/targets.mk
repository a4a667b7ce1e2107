# bench/targets.mk has the environments. TPROC_CORPUS may name a folder of public test files.
.PHONY: interop interop-models lint-python

# Against NumPy, ml_dtypes, ONNX Runtime, pyarrow, safetensors and datasets.
interop: build peers-env
	$(call python,$(PYTHON)) -m pytest interop --ignore interop/models $(ARGS)

# Against transformers, compressed-tensors and llama.cpp.
interop-models: build models-env
	$(call python,$(MODELS_PYTHON)) -m pytest interop/models $(ARGS)

lint-python: peers-env
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
