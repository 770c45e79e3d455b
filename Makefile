VENV ?= .venv
PYTHON ?= python3
PIP ?= pip
BIN := $(VENV)/bin

.PHONY: install system-packages demo test test-quick lint wheel-test

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	. $(BIN)/activate && $(PIP) install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# For the tests of the web page, PO files and several nodes. It needs root, on Debian or Ubuntu.
system-packages:
	apt-get update --quiet=2
	apt-get install --quiet=2 --no-install-recommends chromium gettext iproute2 > /dev/null

demo: install
	$(BIN)/accelerate launch --config_file launch/one-gpu.yaml train.py --config demo
	$(BIN)/mt-dist export runs/demo --out bundles/demo
	@echo; echo "The demo model, on sentences of its synthetic grammar:"
	@$(BIN)/mt-dist translate bundles/demo -i examples/synthetic.fr | paste -d '\n' examples/synthetic.fr -
	@echo; echo "The shipped model, europarl-fr-en, on real French:"
	@$(BIN)/mt-dist translate europarl-fr-en -i examples/real.fr | paste -d '\n' examples/real.fr -

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-quick: install
	$(BIN)/pytest tests/unit tests/compatibility

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

wheel-test: install
	bash .ci/wheel-test $(BIN)/python
