#!/usr/bin/env bash
# Tests the working tree on another system than this one. Each takes a whole build, so CI runs none.
#
#   debian13  The README's two commands in a minimal Debian 13, and then its .deb in another.
#   conda     The tests and a plugin, with conda-forge's newest compiler and libraries.
#   aarch64   A cross build in Debian 13, and the tests of the operators and layers under QEMU.
#
# Other arguments go to ctest. Each system stays in the cache, so a second run builds only what has
# changed; delete its folder to start afresh. DEBIAN_MIRROR names a mirror for debootstrap.
set -euo pipefail
source "$(dirname "$0")/common.sh"

systems=$CACHE/systems

# Makes a minimal Debian 13 in the folder, unless one is there.
make_debian13() {
  local root=$1 base=$systems/debian13-base
  if [[ ! -d $base ]]; then
    install_packages debootstrap debian-archive-keyring
    say "installing Debian 13 into $base"
    as_root rm -rf "$base.partial"
    as_root debootstrap --variant=minbase trixie "$base.partial" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
    as_root mv "$base.partial" "$base"
  fi
  [[ -d $root ]] || as_root cp -a "$base" "$root"
  as_root cp --dereference /etc/resolv.conf /etc/hosts "$root/etc"
}

# Copies the working tree to /lamina in the root. Files that have not changed keep their times.
copy_sources() {
  install_packages rsync
  as_root rsync -rlp --checksum --delete --exclude=/.git --exclude-from=.gitignore ./ "$1/lamina"
}

# Runs a command in /lamina of the root. Its mounts and processes end with it.
in_root() {
  # shellcheck disable=SC2016 # The inner shell expands them.
  as_root unshare --mount --pid --fork --kill-child bash -ec '
    root=$1
    shift
    mount -t proc proc "$root/proc"
    mount -t tmpfs tmpfs "$root/tmp"
    mount --rbind /dev "$root/dev"
    mount --rbind /sys "$root/sys"
    chroot "$root" env -i -C /lamina HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin "$@" || exit
  ' bash "$@"
}

test_debian13() {
  local root=$systems/debian13 user=$systems/debian13-deb
  make_debian13 "$root"
  copy_sources "$root"
  in_root "$root" CXXFLAGS=-Werror scripts/quickstart.sh
  in_root "$root" scripts/test.sh "$@"

  say "installing the .deb where there is nothing else"
  as_root rm -rf "$user" "$root/lamina/dist"
  in_root "$root" cpack --config build/CPackConfig.cmake -G DEB -B dist
  make_debian13 "$user"
  as_root cp -r "$root/lamina/dist" "$user/lamina"
  in_root "$user" DEBIAN_FRONTEND=noninteractive sh -ec '
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends ./*.deb openmpi-bin dataset-fashion-mnist >/dev/null
    lamina --version | grep USE_OPENMP
    lamina train /usr/share/lamina/conf/mlp.conf --set epochs=1 --ranks 2'
  as_root rm -rf "$user"
}

test_conda() {
  local prefix=$systems/conda/env build=$systems/conda/build
  local packages=(
    gcc gxx cmake ninja pkg-config libprotobuf glog 'openblas=*=openmp*' libhwy cli11 fmt nlohmann_json
    fast_float libdeflate zlib xxhash libjpeg-turbo libpng libexif onednn libonnx libutf8proc openmpi gtest
    libzip expat libtiff libwebp stb libparquet pcre2 libcurl
  )
  command -v micromamba >/dev/null || die "this needs micromamba on PATH"
  install_packages ccache git locales iproute2 procps
  scripts/get-fashion-mnist.sh
  [[ -x $prefix/bin/cmake ]] ||
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
  local run=(micromamba run --prefix "$prefix" env CC=gcc CXX=g++ CMAKE_PREFIX_PATH="$prefix")
  "${run[@]}" cmake -S . -B "$build" -G Ninja --log-level=WARNING -DLAMINA_CUDA=OFF -DLAMINA_WERROR=ON
  "${run[@]}" cmake --build "$build" --parallel "$(build_jobs)"
  "${run[@]}" ctest --test-dir "$build" --output-on-failure --no-tests=error --parallel "$(nproc)" \
    --exclude-regex '^Slow' "$@"
  "${run[@]}" test/packaging.sh NewLayer "$build"
}

test_aarch64() {
  local root=$systems/aarch64
  make_debian13 "$root"
  copy_sources "$root"
  in_root "$root" scripts/install-deps.sh --arm64
  in_root "$root" CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ PKG_CONFIG=aarch64-linux-gnu-pkg-config \
    cmake -S . -B build -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64 -DLAMINA_CUDA=OFF -DLAMINA_MPI=OFF -DLAMINA_WERROR=ON
  in_root "$root" cmake --build build --parallel "$(build_jobs)"
  in_root "$root" ctest --test-dir build --output-on-failure --no-tests=error --parallel "$(nproc)" \
    --tests-regex '(^|/)(Blobs?|HalfTypes|RandomNumbers|OperatorCases|PublicOps|LayersAgainstPyTorch)\.' "$@"
}

case ${1:-} in
  debian13 | conda | aarch64)
    mkdir -p "$systems"
    "test_$1" "${@:2}"
    ;;
  *) die "usage: scripts/test-systems.sh debian13|conda|aarch64 [ARGUMENTS FOR CTEST]" ;;
esac
