# Every target sets up what it needs in .venv. Choose the interpreter with `make PYTHON=...`.
BIN := .venv/bin
READY := .venv/.installed
PYTHON ?= $(shell for python in python3.12 python3 python3.13; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null \
	&& echo $$python && break; done)

.PHONY: book test lint test-delivery lab bench clean

book: $(READY)
	@rm -rf _build/html _build/.doctrees
	$(BIN)/jupyter-book build . --all -W -n --keep-going

test: $(READY)
	$(BIN)/pytest -q

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The built site in Chromium, and the package installed away from the checkout.
test-delivery: $(READY)
	$(BIN)/pytest -q tests/delivery -o addopts=

lab: $(READY)
	$(BIN)/python -m booktools.notebooks
	$(BIN)/jupyter lab --ServerApp.default_url=/lab/tree/notebooks

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

clean:
	rm -rf _build

$(READY): pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "Python 3.12 or later is needed: install it, or run make PYTHON=/path/to/python3.12"; exit 1; }
	@$(PYTHON) -m venv .venv >/dev/null || { echo "$(PYTHON) cannot make a virtual environment: on Debian or Ubuntu, install python3-venv"; exit 1; }
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[book,dev]'
	@touch $@
