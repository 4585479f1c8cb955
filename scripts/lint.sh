#!/usr/bin/env bash
# Runs the linters and mypy on all code; --fix formats it first. It needs the build that
# scripts/test.sh makes.
set -euo pipefail
source "$(dirname "$0")/common.sh"

# Other versions of clang-format lay some code out differently, so all come from one pinned list.
install_packages git shellcheck
make_venv "$CACHE/lint" scripts/lint-requirements.txt
PATH=$CACHE/lint/bin:$PATH

files() { git ls-files -z --cached --others --exclude-standard "$@"; }
cpp=('*.cc' '*.h' '*.cu' '*.cuh')

if [[ ${1:-} == --fix ]]; then
  files "${cpp[@]}" | xargs -0 clang-format -i
  ruff check --quiet --fix-only
  ruff format --quiet
fi

say "clang-format, shellcheck, ruff, mypy"
files "${cpp[@]}" | xargs -0 clang-format --dry-run --Werror
files '*.sh' '*.bash' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
ruff check --quiet
ruff format --quiet --diff
files '*.py' ':!test/' ':!python/' | xargs -0 mypy
make_venv "$CACHE/python" test/python/requirements.txt
mypy --python-executable "$CACHE/python/bin/python" python/lamina

python scripts/check_structure.py

say "clang-tidy"
python scripts/tidy.py build "$CACHE/tidy"
