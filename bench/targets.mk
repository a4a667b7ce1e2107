# Python comes from three conda-forge environments, which micromamba makes in .envs/ when they are missing.
# PYTHON=..., MODELS_PYTHON=... and ZARR_PYTHON=... use others. ARGS=... goes to the script, or to pytest.
PYTHON ?= .envs/peers/bin/python
MODELS_PYTHON ?= .envs/models/bin/python
ZARR_PYTHON ?= .envs/zarr/bin/python
TPROC ?= $(CURDIR)/bin/tproc

# $(call python,INTERPRETER) runs it with the programs of its environment on PATH.
python = PATH="$$($(1) -c 'import sys; print(sys.prefix)')/bin:$$PATH" TPROC="$(TPROC)" $(1)

.PHONY: peers-env models-env zarr-env bench-zarr driver bench bench-warm bench-sweep bench-cold bench-chart bench-gguf bench-model bench-torch bench-merge bench-s3 bench-analysis bench-csv bench-parquet bench-shuffle bench-ragged bench-limits bench-cliffs

peers-env: $(filter .envs/%,$(PYTHON))
models-env: $(filter .envs/%,$(MODELS_PYTHON))
zarr-env: $(filter .envs/%,$(ZARR_PYTHON))

.envs/zarr/bin/python: bench/environment-zarr.yml
.envs/peers/bin/python: bench/environment.yml
.envs/models/bin/python: bench/environment-models.yml
.envs/peers/bin/python .envs/models/bin/python .envs/zarr/bin/python:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@:/bin/python=)" --file $<
	touch $@

driver:
	$(BUILD) -o bin/ ./bench/driver

bench: build driver peers-env
	$(call python,$(PYTHON)) bench/race.py --jobs bench/disk-jobs.yaml --sync $(ARGS)

bench-warm: build driver peers-env
	$(call python,$(PYTHON)) bench/race.py $(ARGS)

bench-sweep: build driver peers-env
	$(call python,$(PYTHON)) bench/sweep.py $(ARGS)

bench-cold: build peers-env
	$(call python,$(PYTHON)) bench/cold_transpose.py $(ARGS)

bench-limits: build peers-env
	$(call python,$(PYTHON)) bench/limits.py --tproc "$(TPROC)" $(ARGS)

bench-chart: peers-env
	$(call python,$(PYTHON)) bench/chart.py $(ARGS)

bench-cliffs: build peers-env
	$(call python,$(PYTHON)) bench/cliffs.py --tproc "$(TPROC)" $(ARGS)

bench-s3 bench-analysis bench-csv bench-parquet bench-shuffle bench-ragged: bench-%: build peers-env
	$(call python,$(PYTHON)) bench/$*_race.py --tproc "$(TPROC)" $(ARGS)

bench-zarr: build zarr-env
	$(call python,$(ZARR_PYTHON)) bench/zarr_race.py --tproc "$(TPROC)" $(ARGS)

bench-gguf bench-model bench-torch bench-merge: bench-%: build models-env
	$(call python,$(MODELS_PYTHON)) bench/$*_race.py --tproc "$(TPROC)" $(ARGS)
