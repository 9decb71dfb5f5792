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
    packages="$packages kubernetes-helm=4.2.0 python=3.12.15 pip"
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

# conda-forge has no OCI registry and no promtool. This takes the program that is on PATH under one of its names, or
# unpacks the first of the system's packages that exists, which takes no root.
install_from_system() {
    program=$1 names=$2 candidates=$3
    for alias in $names; do
        if found=$(command -v "$alias"); then
            ln -s "$found" "$prefix/bin/$program"
            return
        fi
    done
    if ! command -v apt-get >/dev/null; then
        echo "error: the tests need \`$program\`. Put it on PATH and run this again." >&2
        exit 1
    fi
    mkdir -p "$prefix/apt/lists/partial"
    (
        cd "$prefix/apt"
        set -- -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)"
        apt-get "$@" update
        for package in $candidates; do
            apt-get "$@" download "$package" 2>/dev/null && break
        done
        dpkg-deb --fsys-tarfile "$package"_*.deb | tar --extract --strip-components=3 -C ../bin "./usr/bin/$program"
    )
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
    install_from_system docker-registry "docker-registry registry" docker-registry
    install_from_system promtool promtool "promtool prometheus"
    rm -rf "$prefix/apt"
fi
echo "$pins" >"$stamp"
