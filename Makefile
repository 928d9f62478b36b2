SHELL := bash
.SHELLFLAGS := -o pipefail -c
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
READY := .venv/.ready
SITE := build/site
PORT ?= 8000
ifneq ($(wildcard ../shared/reference),)
export HUMANCOG_SHARED ?= $(abspath ../shared)
endif

.DELETE_ON_ERROR:
.PHONY: demo setup lab export lint test test-full benchmark weights docs serve-docs

# papermill's command line cannot ask for an encrypted connection to the kernel, and its function can.
define DEMO
import sys, papermill, traitlets.config
encrypted = traitlets.config.Config(KernelManager={"transport_encryption": "auto"})
shown = {"stdout_file": sys.stdout, "stderr_file": sys.stderr, "progress_bar": False}
papermill.execute_notebook("nbs/train.ipynb", "out.ipynb", config=encrypted, **shown)
endef

demo: export DEMO := $(DEMO)
demo: setup ## Train and evaluate the paper's model on the drawn demo
	@$(BIN)/python -c "$$DEMO" < /dev/null
	@echo "The curves and predictions are in out.ipynb: make lab"

setup: $(READY)

$(READY): environment.yml pyproject.toml constraints.txt
ifneq ($(CONDA),)
	test -x $(BIN)/python || $(CONDA) env create --yes --quiet --prefix ./.venv --file environment.yml
else
	test -x $(BIN)/python || python3 -m venv .venv
endif
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

lab: setup
	$(BIN)/jupyter lab

export: setup ## Clean the notebooks, and write humancog/ from them
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

test: lint ## The quick tests, two at a time
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses 2 --dist worksteal

test-full: lint
	$(BIN)/pytest

benchmark: setup ## Measure the table of docs/performance.md on this machine
	$(BIN)/python -m humancog benchmark

weights: setup ## Train the package's own weights again, on the data that docs/model-card.md describes
	$(BIN)/python -c "from humancog.jobs.shipping import ship; print(ship('$(HUMANCOG_SHARED)/data'))"

PAGES := $(shell find docs nbs -type f -not -path '*/.*') $(wildcard *.md) data/README.md

docs: _docs/index.html ## Build the site in _docs/. Without Quarto on the PATH, conda puts one in .venv/quarto

_docs/index.html: $(PAGES) | setup
	rm -rf $(SITE) _docs && mkdir -p $(SITE)
	$(BIN)/python -c "from nbdev.serve import proc_nbs; proc_nbs(n_workers=0)"
	tar -c docs data/README.md figures/task.png tests/fixtures/README.md $$(find nbs -name README.md) C*.md CITATION.cff LICENSE | tar -xC $(SITE)
	cp -r _proc/. $(SITE)/nbs && cp README.md $(SITE)/index.md && mv $(SITE)/docs/_quarto.yml $(SITE)
ifneq ($(shell command -v quarto),)
	quarto render $(SITE)
else
	@test -n "$(CONDA)" || { echo "Install Quarto (quarto.org), or micromamba, mamba or conda."; exit 1; }
	test -x .venv/quarto/bin/quarto || $(CONDA) create --yes --quiet --prefix ./.venv/quarto --channel conda-forge quarto
	$(CONDA) run --prefix ./.venv/quarto quarto render $(SITE)
endif
	$(BIN)/python docs/site_steps.py _docs
	@echo "To read it: make serve-docs"

serve-docs: docs ## Build the site if need be, and serve it to this machine alone. Its search does not work from a file
	$(BIN)/python -m http.server $(PORT) --bind 127.0.0.1 --directory _docs
