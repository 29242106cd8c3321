# Every target sets up .venv first: with a conda tool if there is one, else with venv and pip.
# `make env CONDA=` takes the pip route even where a conda tool exists.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
ifeq ($(CONDA),)
CREATE := $(PYTHON) -m venv .venv
else
CREATE := CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --prefix "$(CURDIR)/.venv" --file environment.yml
endif
BIN := $(CURDIR)/.venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
READY := .venv/.ready
# On Linux, PyPI's torch brings several GB of CUDA. With no NVIDIA driver, try PyTorch's CPU build first.
CPU_TORCH ?= $(if $(and $(filter Linux,$(shell uname)),$(if $(shell command -v nvidia-smi),,yes)),https://download.pytorch.org/whl/cpu)
TORCH := $(shell grep -o '"torch[<>=][^"]*"' pyproject.toml)
export PATH := $(BIN)$(if $(filter Windows_NT,$(OS)),;,:)$(PATH)

.PHONY: lab test test-gpu lint notebooks docs bench env

lab: $(READY)
	"$(BIN)/jupyter" lab --allow-root notebooks

test: $(READY)
	OMP_NUM_THREADS=1 "$(BIN)/pytest" --nbmake --nbmake-timeout=900 --numprocesses=auto --maxprocesses=8 --dist=loadscope

test-gpu: $(READY)
	"$(BIN)/python" benchmarks/gpu.py $(if $(SHORT),--short)

lint: $(READY)
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	"$(BIN)/deptry" .

notebooks: $(READY)
	"$(BIN)/python" notebooks/store.py $(ONLY)

docs: $(READY)
	"$(BIN)/python" docs/fill.py
	"$(BIN)/python" notebooks/set_up.py

bench: $(READY)
	"$(BIN)/python" benchmarks/run.py $(ONLY)

env: $(READY)

$(READY): .python-version environment.yml pyproject.toml
	"$(BIN)/python" -V 2>/dev/null | grep -qF " $(VERSION)." || { rm -rf .venv && $(CREATE); }
	$(if $(CPU_TORCH),"$(BIN)/python" -m pip install --no-deps --retries 1 --index-url $(CPU_TORCH) $(TORCH) || echo "No CPU build of torch could be had: taking the default one.")
	"$(BIN)/python" -m pip install -e ".[course,dev]"
	"$(BIN)/python" -m pip install --no-deps topomodelx==0.0.1
	touch $@
