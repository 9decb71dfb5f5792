#!/usr/bin/env bash
# Packs a release binary with its completions, manual pages and licences, and writes the archive's checksum.
set -euo pipefail

usage="usage: dist.sh BINARY FOLDER"
binary=${1:?$usage}
out=${2:?$usage}
name=$("$binary" --version | tr ' ' -)-$(rustc --print host-tuple)
stage=$out/$name

rm -rf "$out"
install -D "$binary" "$stage/bin/noderoll"
ln -s noderoll "$stage/bin/kubectl-noderoll"
install -D -m 644 "$(dirname "$0")/../LICENSE" "$stage/share/doc/noderoll/LICENSE"
"$(dirname "$0")/notices.sh" >"$stage/share/doc/noderoll/THIRD-PARTY-NOTICES"
"$binary" man "$stage/share/man/man1"

complete_for() {
    "$binary" completions "$1" | install -D -m 644 /dev/stdin "$stage/share/$2"
}
complete_for bash bash-completion/completions/noderoll
complete_for zsh zsh/site-functions/_noderoll
complete_for fish fish/vendor_completions.d/noderoll.fish

cd "$out"
tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --remove-files --file "$name.tar.gz" "$name"
sha256sum "$name.tar.gz" | tee SHA256SUMS
