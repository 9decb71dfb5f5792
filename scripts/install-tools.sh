#!/bin/sh
# Installs one set of pinned tools into TOOLS/lab, TOOLS/rust or TOOLS/node, unless it is there already.
set -eu

usage="usage: install-tools.sh lab|rust|node TOOLS"
name=${1:?$usage}
prefix=${2:?$usage}/$name
requirements=$(dirname "$0")/../tests/requirements.txt

case $name in
lab)
    packages="kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 prometheus=2.34.0 oras=1.2.3"
    packages="$packages python=3.12.15 pip"
    pins="$packages $(cksum <"$requirements")"
    ;;
rust)
    packages="rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0"
    pins=$packages
    ;;
node)
    packages="nodejs=24.16.0"
    pins=$packages
    ;;
*)
    echo "$usage" >&2
    exit 2
    ;;
esac

# conda-forge has no OCI registry. This unpacks the system's package of one, which takes no root.
install_registry() {
    if found=$(command -v docker-registry || command -v registry); then
        ln -s "$found" "$prefix/bin/docker-registry"
        return
    fi
    if ! command -v apt-get >/dev/null; then
        echo "error: the tests need the CNCF's distribution registry. Put \`registry\` on PATH and run this again." >&2
        exit 1
    fi
    mkdir -p "$prefix/apt/lists/partial"
    (
        cd "$prefix/apt"
        set -- -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)"
        apt-get "$@" update
        apt-get "$@" download docker-registry
        dpkg-deb --extract docker-registry_*.deb .
        mv usr/bin/docker-registry ../bin/
    )
    rm -r "$prefix/apt"
}

# The stamp holds the pins rather than a date, so that several checkouts can share one folder.
stamp=$prefix/.installed
if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$pins" ]; then
    exit 0
fi

if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "error: cannot install $packages:" >&2
    echo "none of micromamba, mamba and conda is on PATH. Install one of them and run this again." >&2
    exit 1
fi

echo "Installing $packages into $prefix"
rm -rf "$prefix"
# shellcheck disable=SC2086 # one word a package
"$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge $packages
if [ "$name" = lab ]; then
    "$prefix/bin/python" -m pip install --quiet --no-deps --no-compile --root-user-action=ignore \
        --requirement "$requirements"
    install_registry
fi
echo "$pins" >"$stamp"
