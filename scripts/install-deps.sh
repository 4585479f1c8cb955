#!/usr/bin/env bash
# Installs what building Lamina needs; with --tests, what its tests need too.
set -euo pipefail
source "$(dirname "$0")/common.sh"

packages=(
  g++ cmake make ninja-build pkg-config ccache
  protobuf-compiler libprotobuf-dev libgoogle-glog-dev libopenblas-openmp-dev libhwy-dev
  libcli11-dev libfmt-dev nlohmann-json3-dev libfast-float-dev libdeflate-dev zlib1g-dev
  libxxhash-dev libjpeg-dev libpng-dev libexif-dev libdnnl-dev libonnx-dev libutf8proc-dev
  libopenmpi-dev openmpi-bin
)
case ${1:-} in
  "") ;;
  --tests) packages+=(libgtest-dev libgmock-dev git dpkg-dev file locales iproute2 procps) ;;
  *) die "usage: scripts/install-deps.sh [--tests]" ;;
esac
install_packages "${packages[@]}"
