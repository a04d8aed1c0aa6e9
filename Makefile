PYTHON ?= python3
REGISTRY ?=
TAG ?= $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' cil_runtime/__init__.py)
# docker, podman or buildah
BUILDER ?= docker
# cuda or cpu; see the Dockerfile
TORCH ?= cuda
TORCH_INDEX_URL ?=
BUILD_FLAGS ?=
PYTEST_FLAGS ?=
# Many tests start servers and several processes of their own, so more at once gains little.
JOBS ?= 2

BIN := .venv/bin
INSTALLED := .venv/.installed
SIDE_BY_SIDE := --numprocesses=$(JOBS) --dist=loadgroup --no-loadscope-reorder
IMAGES := operator runtime

.PHONY: help setup demo test quick e2e chaos lint format crds constraints images push

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / {printf "%-12s %s\n", $$1, $$2}' Makefile

setup: $(INSTALLED) ## Create .venv, with .venv/bin/cil

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "cil needs Python 3.11+: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: setup ## Generate a Meta-World dataset, train on two ranks and print the success rate
	$(BIN)/cil run examples/quickstart.yaml

test: setup ## Run every tier that this machine has the tools for
	$(BIN)/pytest $(SIDE_BY_SIDE) $(PYTEST_FLAGS)

quick: setup ## Run the tests that need no server, Ray or torchrun
	$(BIN)/pytest --quick $(SIDE_BY_SIDE) $(PYTEST_FLAGS)

e2e: setup ## Start a cluster, install the chart and run both resources on it (needs root)
	$(BIN)/pytest -m cluster $(PYTEST_FLAGS)

chaos: setup ## Run the slowest fault tests, most of them on that cluster (needs root)
	$(BIN)/pytest -m chaos $(PYTEST_FLAGS)

lint: setup ## Check style, types, import layers and generated files
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate.py --check

format: setup ## Fix what ruff can
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

crds: setup ## Regenerate the CRDs and the field tables from cil_runtime.api
	$(BIN)/python scripts/generate.py

constraints: ## Pin the versions that .venv has
	{ head -n 1 constraints.txt; $(BIN)/pip freeze --exclude-editable | sed 's/+.*//'; } > .venv/constraints.txt
	mv .venv/constraints.txt constraints.txt

images: ## Build cil-operator and cil-runtime
	for image in $(IMAGES); do \
	  $(BUILDER) build --target $$image --tag cil-$$image:$(TAG) --build-arg TORCH=$(TORCH) \
	    --build-arg TORCH_INDEX_URL='$(TORCH_INDEX_URL)' $(BUILD_FLAGS) . || exit; \
	done

push: $(if $(REGISTRY),images) ## Build both images and push them to REGISTRY
	$(if $(REGISTRY),,$(error Name the registry: make push REGISTRY=registry.example.com/lab))
	for image in $(IMAGES); do \
	  $(BUILDER) tag cil-$$image:$(TAG) '$(REGISTRY)'/cil-$$image:$(TAG) && \
	  $(BUILDER) push '$(REGISTRY)'/cil-$$image:$(TAG) || exit; \
	done
