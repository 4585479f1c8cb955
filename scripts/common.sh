# shellcheck shell=bash
# What the scripts share. Sourcing it goes to the project's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

say() { printf '==> %s\n' "$*" >&2; }
die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "this needs root, and sudo is not installed. As root, run: $*"
  fi
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

update_package_lists() {
  [[ -z ${lists_are_fresh:-} ]] || return 0
  as_root apt-get update -qq || say "not all package lists could be updated; going on"
  lists_are_fresh=1
}

# Installs those of the named packages that are missing.
install_packages() {
  command -v apt-get >/dev/null ||
    die "the scripts need Debian or Ubuntu. Elsewhere, install the likes of these and use CMake: $*"
  local package missing=()
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  say "installing: ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Makes a Python environment in a folder, with what a requirements file names.
make_venv() {
  local folder=$1 requirements=$2
  cmp -s "$requirements" "$folder/requirements.txt" && return
  install_packages python3-venv ca-certificates
  say "installing into $folder: $(grep -v '^#' "$requirements" | xargs)"
  /usr/bin/python3 -m venv "$folder"
  "$folder/bin/pip" install -q -r "$requirements"
  cp "$requirements" "$folder/requirements.txt"
}

# One compiler for each core, as far as there is a gigabyte for each.
build_jobs() {
  local cores gigabytes
  cores=$(nproc)
  gigabytes=$(awk '/MemAvailable/ { print int($2 / 1e6) }' /proc/meminfo)
  echo $((gigabytes < 1 ? 1 : gigabytes < cores ? gigabytes : cores))
}

# Configures build/ with these CMake arguments. A build that exists keeps its generator.
configure() {
  [[ -f build/CMakeCache.txt ]] || set -- -G Ninja "$@"
  cmake -S . -B build --log-level=WARNING "$@"
}

build() { cmake --build build --parallel "$(build_jobs)" "$@"; }

# Builds these targets in build-address/ or build-thread/.
build_sanitized() {
  local kind=$1 version=19
  shift
  scripts/install-deps.sh --tests
  scripts/get-arrow.sh
  apt-cache show "clang-$version" >/dev/null 2>&1 || version=$(apt-cache depends clang | grep -om1 '[0-9]\+$')
  install_packages "clang-$version" "libclang-rt-$version-dev" "libomp-$version-dev" "llvm-$version"
  # oneDNN is built for GCC's OpenMP, which cannot share a process with Clang's.
  CC=clang-$version CXX=clang++-$version cmake -S . -B "build-$kind" -G Ninja --log-level=WARNING \
    -DLAMINA_SANITIZE="$kind" -DLAMINA_CUDA=OFF -DLAMINA_ONEDNN=OFF -DLAMINA_INSTALL=OFF -DCMAKE_CXX_FLAGS_RELEASE=-O1
  cmake --build "build-$kind" --parallel "$(build_jobs)" --target "$@"
  # Archer tells ThreadSanitizer of OpenMP's barriers.
  [[ $kind != thread ]] || export OMP_TOOL_LIBRARIES=/usr/lib/llvm-$version/lib/libarcher.so
}

# Outside the checkout, so that a fresh clone finds it too.
# shellcheck disable=SC2034
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/lamina-dev
