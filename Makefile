# Python 3.14 is preferred because every dependency has a wheel for it.
PYTHON ?= $(shell python3.14 -c 'print("python3.14")' 2>/dev/null || echo python3)
BIN := .venv/bin
COMPILE := $(BIN)/uv pip compile --quiet --universal --no-annotate --python-version 3.14 --custom-compile-command "make pin"

.PHONY: run test lint pin

run: .venv/installed
	$(BIN)/ctsyn app

# One thread for each worker: competing thread pools make torch many times slower.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Pins the latest releases that resolve together. Users get the versions that the tests run on.
pin: .venv/created
	$(BIN)/python -m pip install --quiet --upgrade uv
	$(COMPILE) --upgrade --extra corpus --extra dev pyproject.toml --output-file requirements-dev.txt
	$(COMPILE) --upgrade --constraints requirements-dev.txt pyproject.toml --output-file requirements.txt

.venv/created: .python-version
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 14) else "CTSyn needs Python 3.14 or newer, but $(PYTHON) is %d.%d: install a newer one, then run make PYTHON=python3.14." % sys.version_info[:2])'
	$(PYTHON) -m venv --clear .venv
	touch $@

# As constraints, the pins install no CUDA package beside a CPU build of torch.
.venv/installed: requirements.txt pyproject.toml .venv/created
	$(BIN)/python -m pip install --constraint requirements.txt --editable .
	touch $@

.venv/installed-dev: requirements-dev.txt pyproject.toml .venv/created
	$(BIN)/python -m pip install --constraint requirements-dev.txt --editable ".[corpus,dev]"
	touch $@ .venv/installed
