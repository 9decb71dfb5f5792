# Where the pinned tools are installed.
TOOLS ?= .tools
# The binary that the lab tests.
NODEROLL ?= $(or $(CARGO_TARGET_DIR),target)/debug/noderoll
# Extra arguments for pytest, such as ARGS='-k canary -n 0', for the soak or for the benchmarks.
ARGS ?=
SEEDS ?= 100000

target := $(abspath $(or $(CARGO_TARGET_DIR),target))
release := $(target)/release
tools_dir := $(abspath $(TOOLS))
lab_bin := $(tools_dir)/lab/bin
node_bin := $(tools_dir)/node/bin
python_templates := host/templates/python
roles := provider policy validator hook
# The plugin projects in examples/, by language.
rust_examples := $(patsubst %/Cargo.toml,%,$(wildcard examples/*/Cargo.toml))
python_examples := $(patsubst %/app.py,%,$(wildcard examples/*/app.py))
js_examples := $(patsubst %/app.js,%,$(wildcard examples/*/app.js))
bindings := $(abspath plugins/target/python-bindings)
requests := $(tools_dir)/requests.jsonl
plugins_manifest := --manifest-path plugins/Cargo.toml
# The release is built for size, and the soak needs speed. The dependencies stay as they are built for the release.
optimised := opt-level=3 codegen-units=16 overflow-checks=true
optimised_host := $(foreach crate,noderoll noderoll-simulation,$(addprefix --config profile.release.package.$(crate).,$(optimised)))

.PHONY: test test-plugins test-real lab bench bench-real freeze dist check-installs plugins examples node-modules mutants soak
.PHONY: lint lint-format lint-rust lint-python lint-js tools lab-tools oldest-tools real-tools rust-tools node-tools

test: plugins
	cargo build --locked --workspace --bins --tests
	cargo test --locked --workspace
	$(MAKE) test-plugins
	$(MAKE) --jobs=2 examples
	$(MAKE) lab

# Runs the plugins' own tests, and then checks each request that they sent against its vendor's model.
test-plugins: lab-tools
	rm -f "$(requests)"
	NODEROLL_REQUEST_LOG="$(requests)" cargo test --locked --workspace $(plugins_manifest)
	cd tests && "$(lab_bin)/python" -m lab.models "$(requests)"

lab: lab-tools oldest-tools
	cd tests && NODEROLL="$(abspath $(NODEROLL))" "$(lab_bin)/python" -m pytest $(ARGS)

# Needs root. Unless NODEROLL is given it builds the binary, in the same way as `test`, so that neither rebuilds it.
test-real: lab-tools real-tools
	$(if $(filter file,$(origin NODEROLL)),cargo build --locked --workspace --bins --tests)
	cd tests && NODEROLL="$(abspath $(NODEROLL))" "$(lab_bin)/python" -m lab.real $(ARGS)

bench: lab-tools
	cargo build --locked --release --workspace --bins --example bench
	cd tests && NODEROLL="$(release)/noderoll" "$(lab_bin)/python" -m bench $(ARGS)

bench-real: lab-tools real-tools
	cargo build --locked --release --workspace --bins --example bench
	cd tests && NODEROLL="$(release)/noderoll" "$(lab_bin)/python" -m lab.real -n 0 -p real.conftest bench/real_nodes.py

freeze: lab-tools
	cargo build --locked
	cd tests && NODEROLL="$(abspath $(NODEROLL))" "$(lab_bin)/python" freeze.py $(RELEASE)

dist:
	cargo build --locked --release
	scripts/dist.sh "$(release)/noderoll" "$(target)/dist"

check-installs: dist
	scripts/check-installs.sh "$(target)/dist"

plugins: rust-tools
	plugins/build.sh "$(tools_dir)/rust"

examples: $(rust_examples) $(python_examples) $(js_examples)

# The built-ins' folder has the macros compiled already. The flag keeps the crates of the two builds apart.
$(rust_examples) $(python_examples) $(js_examples): tools node-modules
	MAKEFLAGS= PATH="$(tools_dir)/rust/bin:$(node_bin):$(lab_bin):$$PATH" RUSTFLAGS=--cfg=project \
		CARGO_TARGET_DIR="$(abspath plugins/target/wasm)" "$(abspath $(NODEROLL))" plugin build $@

node-modules: $(js_examples:%=%/node_modules/.package-lock.json)

# npm writes this file last.
%/node_modules/.package-lock.json: %/package-lock.json | node-tools
	cd $* && PATH="$(node_bin):$$PATH" npm ci --ignore-scripts --no-audit --no-fund

lint: lint-format lint-python lint-js lint-rust

lint-format:
	cargo fmt --all --check
	cargo fmt --all --check $(plugins_manifest)
	rustfmt --check --edition 2024 $(rust_examples:%=%/src/lib.rs) $(roles:%=host/templates/rust/%/src/lib.rs)

lint-rust:
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --workspace --all-targets $(plugins_manifest) -- -D warnings
	set -e; for project in $(rust_examples); do \
		cargo clippy --locked --manifest-path $$project/Cargo.toml --target-dir plugins/target -- -D warnings; \
	done

lint-python: lab-tools
	"$(lab_bin)/python" tests/structure.py
	cd tests && "$(lab_bin)/python" -m mutants --check
	cd tests && "$(lab_bin)/ruff" check . ../examples ../$(python_templates)
	cd tests && "$(lab_bin)/ruff" format --check . ../examples ../$(python_templates)
	cd tests && "$(lab_bin)/mypy" --strict mutants structure.py freeze.py lab bench
	rm -rf "$(bindings)"
	"$(lab_bin)/componentize-py" --wit-path wit $(roles:%=--world %-plugin) --world launcher-plugin bindings "$(bindings)"
	set -e; cd tests; for project in $(roles:%=$(python_templates)/%) $(python_examples); do \
		MYPYPATH="$(bindings):../$(python_templates)/any" "$(lab_bin)/mypy" --strict ../$$project; \
	done
	set -e; for project in $(python_examples); do diff $(python_templates)/any/noderoll.py $$project; done

lint-js: node-modules
	set -e; for project in $(js_examples); do PATH="$(node_bin):$$PATH" npm --prefix $$project run lint; done

soak:
	cargo run --locked --release --package noderoll-simulation $(optimised_host) --example soak -- $(SEEDS) $(ARGS)

mutants: lab-tools
	cd tests && "$(lab_bin)/python" -m mutants $(ARGS)

tools: lab-tools oldest-tools rust-tools node-tools

lab-tools oldest-tools real-tools rust-tools node-tools: %-tools:
	@scripts/install-tools.sh $* "$(tools_dir)"
