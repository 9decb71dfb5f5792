#!/usr/bin/env bash
# Builds the plugins as components: the built-in ones into host/builtin/, the others into plugins/target/.
# With one toolchain the bytes are the same wherever the checkout, CARGO_HOME and the toolchain lie.
set -euo pipefail
shopt -s nullglob

if [[ $# -ne 1 || ! -x $1/bin/rustc ]]; then
    echo "usage: $0 RUST_PREFIX   (a toolchain with bin/cargo, bin/rustc and the wasm32-unknown-unknown target)" >&2
    exit 2
fi
prefix=$(cd "$1" && pwd -P)
cd -P "$(dirname "$0")"

unset RUSTC_WORKSPACE_WRAPPER
export RUSTC=$prefix/bin/rustc
export CARGO_TARGET_DIR=$PWD/target/wasm
cargo=$prefix/bin/cargo
target=wasm32-unknown-unknown

# Panic messages name source files. A registry's folder is named after its host, so that goes too.
"$cargo" fetch --locked --quiet
flags=("--remap-path-prefix=$PWD=plugins")
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    flags+=("--remap-path-prefix=$registry=crates")
done
flags+=("--remap-path-prefix=$prefix/lib/rustlib/src/rust=/rustc/$("$RUSTC" -vV | sed -n 's/^commit-hash: //p')")
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}")
export CARGO_ENCODED_RUSTFLAGS

# This linker comes with Rust, and wraps the module that it links in a component.
export CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_LINKER=wasm-component-ld
"$cargo" build --locked --release --workspace --target $target

# publish FOLDER MANIFEST...: copies each plugin whose bytes differ, so that the host is not rebuilt for nothing.
publish() {
    local folder=$1 manifest name built
    shift
    mkdir -p "$folder"
    for manifest; do
        grep -q cdylib "$manifest" || continue
        name=$(basename "$(dirname "$manifest")")
        built=$CARGO_TARGET_DIR/$target/release/${name//-/_}.wasm
        cmp -s "$built" "$folder/$name.wasm" || install -v -m 644 "$built" "$folder/$name.wasm"
    done
}
publish ../host/builtin ./*/Cargo.toml
publish target/examples examples/*/Cargo.toml
publish target/testing testing/*/Cargo.toml
