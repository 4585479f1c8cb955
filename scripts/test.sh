#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests. --full adds the slow ones, and the sanitizers.
# Other arguments go to ctest: scripts/test.sh -R Planning
set -euo pipefail
source "$(dirname "$0")/common.sh"

selection=(--exclude-regex '^Slow')
if [[ ${1:-} == --full ]]; then
  selection=()
  shift
fi

scripts/install-deps.sh --tests
scripts/get-fashion-mnist.sh
scripts/get-arrow.sh
make_venv "$CACHE/python" test/python/requirements.txt
configure -DLAMINA_PYTHON=ON -DPython_EXECUTABLE="$CACHE/python/bin/python" \
  -DLAMINA_TESTS=ON -DLAMINA_CUDA="${LAMINA_CUDA:-AUTO}" \
  ${LAMINA_WERROR:+-DLAMINA_WERROR="$LAMINA_WERROR"}
build --target all
# test/scheduling.cmake lists the tests that must run alone.
ctest --test-dir build --output-on-failure --no-tests=error --parallel "$(nproc)" "${selection[@]}" "$@"
if ((${#selection[@]} + $# == 0)); then
  scripts/sanitize.sh address
  scripts/sanitize.sh thread
fi
