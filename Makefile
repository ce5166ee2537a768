.PHONY: build run dist demo axe test test-pooler test-services test-clients faults lint lint-scripts bench bench-peers

PROFILE ?= dev
POSTGRES := $(shell command -v initdb) $(wildcard /usr/lib/postgresql/*/bin/initdb)

build:
	cargo build --locked --release

# Flags for the daemon go in ARGS: make run ARGS='--poll-interval 30'
run: build
	exec target/release/ak content schedule daemon $(ARGS)

# A tarball and a .deb, in target/dist.
dist: build
	packaging/dist.sh target/release/ak target/dist

demo:
	cargo build --locked --bin ak --example demo
	target/debug/examples/demo target/debug/ak

# The accessibility checker that one of the dashboard's tests runs. It needs npm.
axe:
	npm install --prefix target/axe --ignore-scripts --no-audit --no-fund axe-core@4

test:
	cargo test --locked
	@if [ -n "$(strip $(POSTGRES))$$AK_TEST_EVERYTHING" ]; then \
		AK_TEST_STORE=postgres cargo test --locked --test it -- --skip embedded_ --skip rules:: --skip cluster::; \
	else \
		echo 'SKIPPED: every test on PostgreSQL, because initdb is not installed'; \
	fi

# The tests and the fault suite behind PgBouncer in transaction mode. It needs PgBouncer 1.24.
test-pooler: export AK_TEST_PGBOUNCER ?= $(or $(shell command -v pgbouncer),/usr/sbin/pgbouncer)
test-pooler:
	AK_TEST_STORE=postgres cargo test --locked --test it -- --skip embedded_ --skip rules:: --skip cluster::
	cargo test --locked --test faults -- postgres

# Email, Bluesky and ntfy against the real programs, which it installs from conda-forge and npm. It needs micromamba.
test-services: export AK_TEST_SERVICES = $(CURDIR)/target/services
test-services:
	tests/services/install.sh $(AK_TEST_SERVICES)
	cargo test --locked --test services
	$(if $(strip $(POSTGRES)),AK_TEST_STORE=postgres cargo test --locked --test services)

# Generated Python and TypeScript clients against the API. It needs python3, npm and curl.
test-clients:
	cargo build --locked --bin ak
	tests/clients/run.sh target/debug/ak target/clients

# A short run. For a long one: make faults PROFILE=release FAULTS=500 POSTS_PER_FAULT=1000
faults:
	cargo test --locked --profile $(PROFILE) --test faults

lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo check --locked
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps

# All that is not Rust. It needs shellcheck, npx and python3.
lint-scripts:
	shellcheck .ci/run packaging/* tests/fixtures/make.sh tests/clients/run.sh tests/services/install.sh
	npx --yes @biomejs/biome@2 lint --error-on-warnings --skip=style/noDescendingSpecificity benches/peers/*.ts tests/clients/*.ts tests/services/*.ts src/web/assets/style.css src/web/assets/*.js
	npx --yes --package typescript@5 tsc --project src/web/assets/jsconfig.json
	python3 -m venv target/ruff && target/ruff/bin/pip install --quiet --disable-pip-version-check ruff
	target/ruff/bin/ruff check --no-cache --isolated --select E,F,I,ANN --line-length 120 benches/peers/*.py tests/fixtures/*.py tests/clients/*.py

# Pick workloads with ONLY: make bench ONLY='drain ontime'
bench:
	cargo build --locked --profile bench --example slow_disk
	cargo bench --locked --bench speed -- $(ONLY)

# Beside the fastest other tools. It needs PostgreSQL, redis-server, python3, Node 22.19, unshare and ip.
bench-peers:
	cargo build --release --examples --manifest-path benches/peers/apalis/Cargo.toml --target-dir target/peers
	npm install --prefix benches/peers --ignore-scripts --no-package-lock --no-audit --no-fund
	python3 -m venv target/peers/python
	target/peers/python/bin/pip install --quiet --requirement benches/peers/requirements.txt
	PEERS=$(CURDIR)/target/peers $(MAKE) bench
