PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
INSTALL := uv pip install --quiet --python "$(BIN)/python" --compile-bytecode --constraint constraints.txt

.PHONY: install run test lint types pins

install: .venv/.installed

run: .venv/.installed
	evenodds run

test: .venv/.developer lint types
	pytest -n 2 -m "not teams"

lint: .venv/.developer
	ruff check .
	ruff format --check .

# mypy cannot follow the package-dir mapping, so it reads a copy laid out as the package is installed.
types: .venv/.developer
	rm -rf build/typed && mkdir -p build/typed
	cp -Rp src/evenodds build/typed/ && cp -Rp flows tasks build/typed/evenodds/
	mypy build/typed/evenodds

pins: .venv/.installed
	uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt uv
	$(INSTALL) --editable .
	touch $@

# pip, unlike uv, takes a CPU build of torch from a local wheel folder when one is configured.
.venv/.developer: .venv/.installed
	$(INSTALL) --editable ".[cluster,postgres,s3]" --group dev
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt torch
	touch $@
