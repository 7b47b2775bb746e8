# Each target first makes .venv, if that is missing or older than the requirements.

PYTHON ?= python3
# With the address of the book's GitHub repository, chapters get Binder and Colab buttons.
REPOSITORY_URL ?=
REPOSITORY_BRANCH ?= main
# Where the site is published, if not on that repository's GitHub Pages. Notebooks link to it.
SITE_URL ?=
# For the CUDA build on Linux: make book TORCH_INDEX=https://pypi.org/simple
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
# For example: make notebooks CHAPTERS=book/02-two-learners.md
CHAPTERS ?= $(wildcard book/index.md book/[0-9]*.md)
JOBS ?= 2

export REPOSITORY_URL REPOSITORY_BRANCH SITE_URL
BIN := .venv/bin
INSTALLED := .venv/installed
BUILD := $(BIN)/jupyter-book build . --warningiserror --nitpick --keep-going --quiet
EDITS := book/_ext/ocb_book/edits.py
RESCUE := $(PYTHON) $(EDITS) rescue _build/html/notebooks
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 NUMBA_NUM_THREADS=1
SIDE_BY_SIDE := $(ONE_THREAD) OCB_PROGRESS=0 xargs -n 1 -P $(JOBS)
# A test that needs a second thread asks for it. Threads that share a busy core wait on each other.
PYTEST := $(ONE_THREAD) OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n $(JOBS)

.PHONY: book test lint unit nbval site-check notebooks vary lab measure pdf bench clean help

book: $(INSTALLED) ## Build the site in _build/html, with warnings as errors
	$(RESCUE)
	rm -rf _build/html _build/.doctrees
	$(BUILD)

test: lint unit nbval site-check ## Check everything

lint: $(INSTALLED) ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: $(INSTALLED) ## Run the tests that need no browser
	$(PYTEST) -m "not browser"

nbval: $(INSTALLED) ## Run the chapters, and compare their outputs with the stored ones
	echo $(CHAPTERS:.md=.ipynb) | $(SIDE_BY_SIDE) $(BIN)/pytest -q --nbval --nbval-current-env

site-check: book ## Build the site, and check it and its notebooks in Chromium
	$(PYTEST) -m browser tests --dist loadfile
	$(BIN)/python -m tools.check_site _build/html
	$(BIN)/python -m tools.check_notebooks _build/html
	$(BIN)/ruff check --isolated --select F821 _build/html/notebooks/*.ipynb # no cell needs a solution

notebooks: $(INSTALLED) ## Run the chapters' Markdown, and store the notebooks
	echo $(CHAPTERS) | $(SIDE_BY_SIDE) $(BIN)/python -m tools.refresh_notebooks

vary: $(INSTALLED) ## Run each chapter under changed settings
	$(BIN)/python -m tools.vary_chapters $(CHAPTERS)

lab: book ## Open your own copies of the chapters, in my-notebooks, in JupyterLab
	$(BIN)/python $(EDITS) unpack _build/html/notebooks/ocb-notebooks.zip
	cd my-notebooks && ../$(BIN)/jupyter-lab index.ipynb

measure: $(INSTALLED) ## Measure each chapter's time and memory on one core (Linux)
	$(BIN)/python -m tools.measure_chapters $(CHAPTERS)

pdf: $(INSTALLED) ## Build _build/latex/ocb.pdf (needs XeLaTeX and latexmk)
	rm -rf _build/latex _build/.doctrees
	$(BUILD) --builder latex
	$(MAKE) -C _build/latex LATEXMKOPTS="-silent -halt-on-error"
	@! grep -E "Missing character|undefined references" _build/latex/ocb.log

bench: $(INSTALLED) ## Install the peers, and time ocb beside them
	$(BIN)/pip install --quiet -e ".[bench]"
	$(BIN)/pip install --quiet --no-deps --ignore-requires-python obp==0.5.7 econml==0.17.1 # their pins are too old
	$(BIN)/python benchmarks/run.py

clean: ## Remove what was built
	$(RESCUE)
	rm -rf _build

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-12s%s\n", $$1, $$2}' Makefile

# Only torch is asked of its index, so a machine that cannot reach that index waits just once.
NO_CPU_BUILD := No torch from $(TORCH_INDEX). Using your usual index: on Linux, expect several GB.
$(INSTALLED): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-deps --retries 1 --timeout 15 --index-url $(TORCH_INDEX) \
		"$$(grep ^torch requirements.txt)" || echo "$(NO_CPU_BUILD)"
	$(BIN)/pip install -r requirements.txt
	touch $@
