# Every target sets up what it needs in .venv. It takes Python 3.11 or later, and cargo.
PYTHON ?= python3
BIN := .venv/bin
RUST := Cargo.toml Cargo.lock $(shell find rust/core rust/bindings -name '*.rs' -o -name Cargo.toml)
# Each core runs its own tests, so threads in BLAS would only compete with them.
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest
ON_ALL_CORES := --numprocesses logical --maxprocesses 8 --dist worksteal

.PHONY: demo lint quick test test-flower test-fedavg test-others bench fuzz format

demo: .venv/demo.stamp
	$(BIN)/fedshrink estimate examples/flights.csv --by group --bits 3

lint quick test: export PYO3_PYTHON = $(CURDIR)/$(BIN)/python

lint: .venv/dev.stamp
	cargo fmt --all --check
	cargo clippy --locked --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

quick: lint
	$(PYTEST) $(ON_ALL_CORES) -m 'not slow'

# The Flower federations mostly wait, so they run beside the other tests.
test: lint
	$(MAKE) --no-print-directory --jobs 3 --keep-going --output-sync test-flower test-fedavg test-others

test-flower: .venv/dev.stamp
	$(PYTEST) tests/test_flower.py

test-fedavg: .venv/dev.stamp
	$(PYTEST) tests/test_fedavg.py

# Cargo would otherwise try to share make's jobs.
test-others: .venv/dev.stamp
	MAKEFLAGS= cargo test --locked -p fedshrink-core
	$(PYTEST) $(ON_ALL_CORES) --ignore tests/test_flower.py --ignore tests/test_fedavg.py

bench: .venv/bench.stamp
	$(BIN)/pytest bench -q -W default --benchmark-quiet $(ARGS)

# Ten minutes on each check; `make -j2 fuzz` runs two at a time. It takes nightly Rust and cargo-fuzz.
fuzz: $(addprefix fuzz-,frame range zipf layered folded paper polar parcel)

fuzz-%:
	mkdir -p rust/fuzz/corpus/$*
	CHECK=$* cargo +nightly fuzz run --fuzz-dir rust/fuzz --sanitizer none --debug-assertions bytes \
		rust/fuzz/corpus/$* -- -max_total_time=600 -timeout=30 -rss_limit_mb=256 -max_len=8192

format: .venv/dev.stamp
	cargo fmt --all
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

$(BIN)/python:
	$(PYTHON) -m venv .venv

# An editable install with one set of extras, made again when the Rust or the dependencies change.
.venv/%.stamp: pyproject.toml $(RUST) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter demo,$*),,[$*])'
	touch $@
