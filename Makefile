PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo test drill containers gpu-check lint docs

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[all,dev]'
	touch $@

demo: install
	$(BIN)/urc2 demo

test: install
	$(BIN)/pytest --numprocesses 2

drill: install
	$(BIN)/pytest -m drill --verbose

containers: install
	$(BIN)/pytest -m containers --verbose

gpu-check: install
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m manual
	$(BIN)/zensical build --strict
