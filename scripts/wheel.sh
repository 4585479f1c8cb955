#!/usr/bin/env bash
# Builds a wheel that holds every library that it needs but NVIDIA's, into dist/. It covers every
# card, unless ARCH names some architectures.
#
#   [ARCH=86] wheel.sh [PYTHON [pip's arguments]]
set -euo pipefail
python=$(command -v "${1:-python3}")
source "$(dirname "$0")/common.sh"

scripts/install-deps.sh
scripts/get-arrow.sh
install_packages binutils
make_venv "$CACHE/wheel" scripts/wheel-requirements.txt
PATH=$CACHE/wheel/bin:$PATH
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# MPI needs its own launcher and plugins, which a wheel cannot hold.
CCACHE_BASEDIR=$PWD CMAKE_BUILD_PARALLEL_LEVEL=$(build_jobs) pip --python "$python" wheel . --no-deps -w "$stage" \
  -C build-dir=build-wheel -C cmake.define.LAMINA_MPI=OFF \
  -C cmake.define.CMAKE_CUDA_ARCHITECTURES="${ARCH:-release}" "${@:2}"
auditwheel repair -w "$stage/repaired" \
  --exclude 'libcublas*' --exclude 'libcuda*' --exclude 'libcudnn*' --exclude 'libnv*' --exclude 'libnccl*' "$stage"/*.whl

# The licences of what it holds: the packages that auditwheel lists, and those that are compiled in.
wheel unpack -d "$stage/unpacked" "$stage"/repaired/*.whl
info=$(echo "$stage"/unpacked/*/*.dist-info)
mapfile -t copied < <(grep -oP 'pkg:deb/\w+/\K[^@]+' "$info/sboms/auditwheel.cdx.json" | sort -u)
for package in "${copied[@]}" libcli11-dev nlohmann-json3-dev libfast-float-dev libstb-dev; do
  cp "/usr/share/doc/$package/copyright" "$info/licenses/$package"
done
cp -rL /usr/share/common-licenses "$info/licenses" # Debian's files refer to these.
cp "$CACHE"/wheel/lib/*/site-packages/nanobind-*.dist-info/licenses/LICENSE "$info/licenses/nanobind"
arrow=/usr/local/lib/lamina-arrow/licenses
[[ ! -d $arrow ]] || cp -r "$arrow" "$info/licenses/arrow"
mkdir -p dist
wheel pack -d dist "$stage"/unpacked/*
