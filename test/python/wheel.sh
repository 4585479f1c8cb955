#!/usr/bin/env bash
# Builds the wheel, and has it train in a new environment that holds nothing else but NumPy.
set -euo pipefail
source "$(dirname "$0")/../../scripts/common.sh"

rm -f dist/lamina_nn-*.whl
ARCH=90 scripts/wheel.sh /usr/bin/python3 "$@"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
/usr/bin/python3 -m venv "$folder"
"$folder/bin/pip" install -q dist/lamina_nn-*.whl
cd "$folder"
bin/lamina --version
ls lib/python*/site-packages/lamina_nn-*.dist-info/licenses/libprotobuf*
bin/python - <<'END'
import re
import sys
from pathlib import Path

import numpy as np

import lamina

x = np.random.default_rng(0).normal(size=200)
model = lamina.fit({"x": x, "y": x > 0}, "y", effort="quick")
assert model.predict({"x": [-1, 1]}).tolist() == [False, True]
model.export("model.onnx")
ours = re.findall(r"/\S*lib(?:protobuf|glog|openblas|gomp|lamina)\S*", Path("/proc/self/maps").read_text())
assert ours and all(path.startswith(sys.prefix) for path in ours), ours
END
