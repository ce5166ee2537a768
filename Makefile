.PHONY: build run demo test lint bench

build:
	cargo build --locked --release

# Flags for the daemon go in ARGS: make run ARGS='--poll-interval 30'
run: build
	exec target/release/ak content schedule daemon $(ARGS)

demo:
	cargo build --locked --bin ak --example demo
	target/debug/examples/demo target/debug/ak

test:
	cargo test --locked

lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo check --locked

# Pick workloads with ONLY: make bench ONLY='drain ontime'
bench:
	cargo bench --locked --bench speed -- $(ONLY)
