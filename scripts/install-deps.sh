#!/usr/bin/env bash
# Installs what building Lamina needs; with --tests, what its tests need too. With --arm64, it
# installs what cross-compiling both for 64-bit Arm needs.
set -euo pipefail
source "$(dirname "$0")/common.sh"

tools=(cmake make ninja-build pkg-config ccache protobuf-compiler)
headers=(libcli11-dev nlohmann-json3-dev libfast-float-dev libstb-dev)
libraries=(
  libprotobuf-dev libgoogle-glog-dev libopenblas-openmp-dev libhwy-dev libfmt-dev libdeflate-dev
  zlib1g-dev libxxhash-dev libjpeg-dev libpng-dev libexif-dev libdnnl-dev libonnx-dev
  libutf8proc-dev libzip-dev libexpat1-dev libtiff-dev libwebp-dev libpcre2-dev libcurl4-openssl-dev
)
test_libraries=(libgtest-dev libgmock-dev)
case ${1:-} in
  "") tools+=(g++ libopenmpi-dev openmpi-bin python3-dev) ;;
  --tests)
    tools+=(g++ libopenmpi-dev openmpi-bin git dpkg-dev file locales iproute2 procps python3-dev)
    libraries+=("${test_libraries[@]}")
    ;;
  --arm64) # Without Open MPI, whose package would replace the cross compiler with a native one.
    as_root dpkg --add-architecture arm64
    tools+=(g++-aarch64-linux-gnu qemu-user)
    libraries+=("${test_libraries[@]}" pkgconf)
    libraries=("${libraries[@]/%/:arm64}")
    ;;
  *) die "usage: scripts/install-deps.sh [--tests | --arm64]" ;;
esac
install_packages "${tools[@]}" "${headers[@]}" "${libraries[@]}"
