PYTHON ?= python3
IMAGE ?= rota:dev
BUILDER ?= $(if $(shell command -v docker),docker,buildah)
COMMA := ,
# buildah collects the images of several platforms only under a manifest.
NAMING = $(if $(and $(findstring buildah,$(BUILDER)),$(findstring $(COMMA),$(PLATFORM))),--manifest,--tag)
export KUBERNETES_VERSION POSTGRES_VERSION
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
READY := .venv/.package
NODE_BIN := typecheck/node_modules/.bin
NODE_READY := typecheck/node_modules/.package-lock.json
COMPILE := $(BIN)/uv pip compile --quiet \
	--universal --python-version 3.11 --generate-hashes --no-header --no-annotate
# A CONTEXT that happens to be in the environment must not send the demo to someone's cluster.
DEMO_ARGS := $(if $(and $(findstring command line,$(origin CONTEXT)),$(CONTEXT)),--context '$(CONTEXT)')

.PHONY: help demo playground sandbox test test-quick chaos bench lint gate generate image wheels lock clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-11s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: $(READY) ## Run the examples on the sandbox, or with CONTEXT=name on a cluster of your own
	@$(BIN)/python -m sandbox.demo $(DEMO_ARGS)

playground: $(READY) ## Keep a cluster up with Rota installed and the examples running, until Ctrl-C
	@$(BIN)/python -m sandbox.playground

sandbox: $(READY) ## Keep a one-node cluster up until Ctrl-C
	@$(BIN)/python -m sandbox

test: lint gate ## Lint, then run the tests (PYTEST_ARGS, KUBERNETES_VERSION, POSTGRES_VERSION)
	$(BIN)/python -m pytest -n 3 --dist loadgroup $(PYTEST_ARGS)

test-quick: lint gate ## Lint, then run only the tests that need no cluster (PYTEST_ARGS)
	$(BIN)/python -m pytest -n 3 --dist loadgroup --no-cluster $(PYTEST_ARGS)

chaos: $(READY) ## Run the hostile namespace and the fault campaign, or what CHAOS_ARGS names (see docs/reliability.md)
	$(BIN)/python -m chaos $(or $(CHAOS_ARGS),all)

bench: $(READY) .venv/.bench .venv/.prefect ## Measure Rota beside CronJob, or only what BENCH_ARGS names (see docs/performance.md)
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

lint: $(READY) $(NODE_READY) ## Check style, types and layers, and the console's JavaScript against its OpenAPI document
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@mkdir -p typecheck/generated
	$(BIN)/python -m rota.console.openapi >typecheck/generated/openapi.json
	$(NODE_BIN)/openapi-typescript typecheck/generated/openapi.json --default-non-nullable=false -o typecheck/generated/api.d.ts
	$(NODE_BIN)/tsc --project typecheck

gate: $(READY) ## Compile the gate of prestarted pods for the sandbox, unless it is in the cache
	@$(BIN)/python -c 'from sandbox.images import gate_program; gate_program(print)'

generate: $(READY) ## Write the CRDs, the JSON Schemas, the reference pages and the copies of the version
	$(BIN)/python -m rota.resources.generate
	$(BIN)/python -m rota.cli.validation.generate
	$(BIN)/python -m generators

image: ## Build the operator's image (IMAGE, BASE, PLATFORM such as linux/amd64,linux/arm64, BUILDER=docker or buildah)
	$(BUILDER) build --ulimit nofile=4096:4096 $(NAMING) $(IMAGE) $(if $(PLATFORM),--platform $(PLATFORM)) $(if $(BASE),--build-arg BASE=$(BASE)) .

wheels: $(READY) ## Build the wheels of rota and rota-sdk into dist/wheels
	rm -rf dist/wheels
	$(BIN)/python -m build --wheel --no-isolation --outdir dist/wheels .
	$(BIN)/python -m build --wheel --no-isolation --outdir dist/wheels sdk

lock: | $(BIN)/pip ## Pin requirements/ after a change to pyproject.toml
	$(PIP) install uv==0.13.15
	$(COMPILE) pyproject.toml --extra dev -o requirements/dev.txt
	$(COMPILE) pyproject.toml -c requirements/dev.txt -o requirements/operator.txt
	$(COMPILE) --group bench -c requirements/dev.txt -o requirements/bench.txt
	$(COMPILE) --group bench-prefect -o requirements/bench-prefect.txt

clean: ## Remove the virtual environment and what the checks left; downloads stay
	rm -rf .venv dist .mypy_cache .pytest_cache .ruff_cache .import_linter_cache typecheck/node_modules typecheck/generated
	find . -name __pycache__ -prune -exec rm -rf {} +

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("Rota needs Python 3.11 to 3.14: name one with PYTHON=...")'
	@$(PYTHON) -m venv .venv

.venv/.requirements: requirements/dev.txt | $(BIN)/pip
	@echo "Installing Python packages into .venv"
	@$(PIP) install --require-hashes -r $<
	@touch $@

.venv/.bench: requirements/bench.txt .venv/.requirements
	@$(PIP) install --require-hashes -r $<
	@touch $@

.venv/.prefect: requirements/bench-prefect.txt .venv/.requirements
	@$(BIN)/python -m venv --without-pip .venv/prefect
	@$(PIP) --python .venv/prefect/bin/python install --require-hashes -r $<
	@touch $@

$(READY): .venv/.requirements pyproject.toml
	@$(PIP) install --no-deps --no-build-isolation -e .
	@touch $@

$(NODE_READY): typecheck/package-lock.json
	@command -v npm >/dev/null || { echo "The check of the console's JavaScript needs Node.js 18 or later, with npm"; exit 1; }
	@echo "Installing TypeScript into typecheck/node_modules"
	@npm ci --prefix typecheck --ignore-scripts --no-audit --no-fund --loglevel=error
