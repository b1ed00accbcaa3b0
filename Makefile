# Every target sets up what it needs in .venv. It takes Python 3.11 or later, and cargo.
PYTHON ?= python3
BIN := .venv/bin
RUST := Cargo.toml Cargo.lock $(shell find rust/core rust/bindings -name '*.rs' -o -name Cargo.toml)

.PHONY: demo test bench fuzz format

demo: .venv/demo.stamp
	$(BIN)/fedshrink estimate examples/flights.csv --by group --bits 3

test: export PYO3_PYTHON = $(CURDIR)/$(BIN)/python
test: .venv/dev.stamp
	cargo fmt --all --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo test --locked -p fedshrink-core
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest

bench: .venv/bench.stamp
	$(BIN)/pytest bench -q -W default --benchmark-quiet $(ARGS)

# Ten minutes on each check; `make -j2 fuzz` runs two at a time. It takes nightly Rust and cargo-fuzz.
fuzz: $(addprefix fuzz-,frame range zipf layered folded paper)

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
