#!/usr/bin/env bash
# Python with PyTorch and JAX, for the benchmarks and for making the tests' references. If the
# python3 on PATH has them, it is used; else they are installed once, which takes a few gigabytes.
set -euo pipefail
here=$PWD
source "$(dirname "$0")/common.sh"

python=python3
if ! python3 -c 'import importlib.util as u, sys
sys.exit(not all(map(u.find_spec, ["torch", "jax", "optax", "safetensors", "transformers"])))' 2>/dev/null; then
  make_venv "$CACHE/peers" bench/requirements.txt
  python=$CACHE/peers/bin/python
fi
cd "$here"
exec "$python" "$@"
