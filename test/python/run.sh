#!/usr/bin/env bash
# run.sh BUILD_FOLDER PYTHON [pytest's arguments]: lays out the package from the build's objects, and
# tests it.
set -euo pipefail
build=$(realpath "$1")
python=$2
shift 2
cd "$(dirname "$0")"
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
cmake --install "$build" --component python --prefix "$site" >/dev/null
PYTHONPATH=$site "$python" -B -m pytest -q -p no:cacheprovider "$@"
