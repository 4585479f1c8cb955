#!/usr/bin/env bash
# slow.sh BUILD_FOLDER: the package's slow tests, which also need PyTorch and ONNX Runtime.
set -euo pipefail
build=$(realpath "$1")
source "$(dirname "$0")/../../scripts/common.sh"

make_venv "$CACHE/peers" bench/requirements.txt
"$CACHE/peers/bin/pip" install -q -r test/python/requirements.txt
test/python/run.sh "$build" "$CACHE/peers/bin/python" -m slow
