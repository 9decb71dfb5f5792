#!/usr/bin/env bash
# Installs the last commit in each way that a user can, and runs each result's demo outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

dist=$(realpath "${1:?usage: check-installs.sh DIST_FOLDER}")
# Sharing the checkout's folder saves compiling the dependencies twice more.
CARGO_TARGET_DIR=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

runs_the_demo() {
    (cd "$scratch" && env -i HOME="$scratch/home-$1" "$scratch/$1/bin/noderoll" demo --speed 10000 >"$1.log" 2>&1) ||
        { cat "$scratch/$1.log" && exit 1; }
    echo "ok: the demo runs from the $1"
}

(cd "$dist" && sha256sum --check SHA256SUMS)
mkdir "$scratch/archive"
tar --extract --strip-components=1 --file "$dist"/noderoll-*.tar.gz --directory "$scratch/archive"
runs_the_demo archive

# In a shared folder, cargo takes the checkout's build for the clone's, and the other way round.
cargo clean --release --package noderoll
cargo install --locked --git "file://$PWD" --root "$scratch/repository" noderoll
cargo clean --release --package noderoll
runs_the_demo repository

rm -f "$CARGO_TARGET_DIR"/package/noderoll-*.crate
cargo package --locked --package noderoll --no-verify
tar --extract --touch --file "$CARGO_TARGET_DIR"/package/noderoll-*.crate --directory "$scratch"
# A package has no profiles, and other ones would compile the dependencies anew.
awk '/^\[/ { keep = /^\[profile\./ } keep' Cargo.toml >"$scratch/profiles.toml"
cargo install --locked --path "$scratch"/noderoll-*/ --config "$scratch/profiles.toml" --root "$scratch/package"
runs_the_demo package
