#!/usr/bin/env bash
# run.sh BUILD_FOLDER [pytest's arguments]: installs ONNX Runtime, PyTorch, TensorBoard and Chromium,
# and has them read what Lamina writes.
set -euo pipefail
LAMINA_BUILD=$(realpath "$1")
export LAMINA_BUILD
shift
cd "$(dirname "$0")/../.."
root=$PWD
source scripts/common.sh
cd "$root"

command -v chromium >/dev/null || install_packages chromium fonts-dejavu-core
make_venv "$CACHE/peers" bench/requirements.txt
exec "$CACHE/peers/bin/python" -B -m pytest -q -p no:cacheprovider test/interop "$@"
