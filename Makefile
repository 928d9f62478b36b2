SHELL := bash
.SHELLFLAGS := -o pipefail -c
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
READY := .venv/.ready
SITE := build/site

.PHONY: demo setup lab export lint test test-full benchmark docs

demo: setup ## Train and evaluate the paper's model on the drawn demo
	$(BIN)/papermill nbs/train.ipynb out.ipynb --no-progress-bar --log-level ERROR \
		--stdout-file /dev/stdout --stderr-file /dev/stderr < /dev/null 2>&1 | cat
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

export: setup ## Write humancog/ from the notebooks
	$(BIN)/nbdev-export

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test: lint
	$(BIN)/pytest -m "not slow"

test-full: lint
	$(BIN)/pytest

benchmark: setup ## Measure the table of docs/performance.md on this machine
	$(BIN)/python -m humancog benchmark

docs: setup ## Build the site in _docs/. Without Quarto on the PATH, conda puts one in .venv/quarto
	$(BIN)/python -c "from nbdev.serve import proc_nbs; proc_nbs(n_workers=0)"
	rm -rf $(SITE) _docs && mkdir -p $(SITE)
	tar -c docs data/README.md figures/task.png tests/fixtures/README.md C*.md CITATION.cff LICENSE | tar -xC $(SITE)
	cp -r _proc $(SITE)/nbs && cp README.md $(SITE)/index.md && mv $(SITE)/docs/_quarto.yml $(SITE)
ifneq ($(shell command -v quarto),)
	quarto render $(SITE)
else
	@test -n "$(CONDA)" || { echo "Install Quarto (quarto.org), or micromamba, mamba or conda."; exit 1; }
	test -x .venv/quarto/bin/quarto || $(CONDA) create --yes --quiet --prefix ./.venv/quarto --channel conda-forge quarto
	$(CONDA) run --prefix ./.venv/quarto quarto render $(SITE)
endif
	@echo "Open _docs/index.html"
