PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
SERVERS := $(CURDIR)/.venv/servers
export PATH := $(BIN):$(PATH):$(SERVERS)/bin
export UV_COMPILE_BYTECODE ?= true
INSTALL := uv pip install --quiet --python "$(BIN)/python" --constraint constraints.txt
PYTEST := pytest --numprocesses 2 --dist worksteal

.PHONY: install run test test-teams test-all suite lint types servers pins

install: .venv/.installed

run: .venv/.installed
	evenodds run

test: lint types
	$(PYTEST) -m "not teams"

test-teams: .venv/.developer servers
	$(PYTEST) -m teams

test-all: lint types suite

# Both kinds of test in one run, which shares their servers.
suite: .venv/.developer servers
	python -m compileall -q src flows tasks  # once, and not in each of the hundreds of processes
	$(PYTEST)

lint: .venv/.developer
	ruff check .
	ruff format --check .

# mypy cannot follow the package-dir mapping, so it reads a copy laid out as the package is installed.
types: .venv/.developer
	rm -rf build/typed && mkdir -p build/typed
	cp -Rp src/evenodds build/typed/ && cp -Rp flows tasks build/typed/evenodds/
	mypy build/typed/evenodds

servers: .venv/.installed
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || \
		{ apt-get update -qq && apt-get install -y -qq --no-install-recommends postgresql; } >/dev/null
	@command -v weed >/dev/null || micromamba create --yes --quiet --prefix "$(SERVERS)" --channel conda-forge seaweedfs

pins: .venv/.installed
	uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(INSTALL) --editable .
	touch $@

# pip, unlike uv, takes a CPU build of torch from a local wheel folder when one is configured.
.venv/.developer: .venv/.installed
	$(INSTALL) --editable ".[cluster,postgres,s3]" --group dev
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt \
		$(if $(filter false,$(UV_COMPILE_BYTECODE)),--no-compile) torch
	touch $@
