#!/usr/bin/env bash
# Prints the licences and notices of the crates that are compiled into the host and its built-in plugins.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

crates() {
    cargo tree --locked --workspace --edges normal,no-proc-macro --prefix none --no-dedupe --format '{p}|{l}|{r}' "$@"
}

{ crates && crates --manifest-path plugins/Cargo.toml --target wasm32-unknown-unknown; } |
    grep --invert-match --regexp ' (/' --regexp '^$' | sort --unique | while IFS='|' read -r crate licence repository; do
    printf '======== %s, under %s %s\n\n' "$crate" "$licence" "$repository"
    for folder in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"${crate/ v/-}"; do
        find "$folder" -maxdepth 2 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) \
            ! -name '*.rs' -print0 | sort --zero-terminated | xargs --null --no-run-if-empty awk 1
    done
    echo
done
