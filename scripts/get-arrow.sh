#!/usr/bin/env bash
# Gets Apache Arrow's C++ library, with which Lamina reads Parquet files, and adds the Parquet module
# to a build that lacks it. Debian has no package of it, so it comes from pyarrow's wheel, unless the
# system has its own. Lamina runs no Python for it.
set -euo pipefail
source "$(dirname "$0")/common.sh"

version=26.0.1
folder=/usr/local/lib/lamina-arrow # cmake/Dependencies.cmake looks here.

install_packages tzdata # For columns that have a time zone.
if ! pkg-config --atleast-version=22 parquet 2>/dev/null && [[ ! -f $folder/version-$version ]]; then
  install_packages python3-pip ca-certificates
  say "installing Apache Arrow $version into $folder"
  wheel=$(mktemp -d)
  trap 'rm -rf "$wheel"' EXIT
  /usr/bin/python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
    --no-deps --no-compile --only-binary=:all: --target "$wheel" "pyarrow==$version"
  as_root rm -rf "$folder"
  as_root mkdir -p "$folder/lib"
  as_root cp -r "$wheel/pyarrow/include" "$wheel"/pyarrow-*.dist-info/licenses "$folder"
  for name in arrow parquet; do
    library=("$wheel/pyarrow/lib$name.so."*)
    as_root cp "${library[0]}" "$folder/lib"
    as_root ln -s "$(basename "${library[0]}")" "$folder/lib/lib$name.so"
  done
  as_root touch "$folder/version-$version"
fi

if [[ -f build/CMakeCache.txt && ! -f build/lib/lamina/parquet.so ]]; then
  say "building the Parquet module"
  configure -DLAMINA_PARQUET=ON
  build --target lamina_cli
fi
