#!/usr/bin/env bash
# Packs a finished build into one archive that runs wherever it is unpacked, on a host that has
# NVIDIA's driver and libraries and a libc no older than this one. `make -f Makefile.gpu bundle` calls it.
#
#   bundle.sh BUILD_FOLDER ARCHIVE.tar.xz [--with-data]
set -euo pipefail
build=$(realpath "$1")
archive=$(realpath -m "$2")
source "$(dirname "$0")/common.sh"
install_packages patchelf xz-utils binutils

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
top=$stage/lamina
mkdir -p "$top/lib" "$top/test" "$(dirname "$archive")"
find "$build" -maxdepth 1 -type f -executable -exec cp {} "$top" \;
cp -a "$build/lib/." "$top/lib"
rm -f "$top/lib/lamina/parquet.so" # Apache Arrow is larger than all the rest.
cp -r LICENSE README.md blocks conf bench docs examples "$top"
cp -r --parents test/reference test/formats test/samples test/fuzz/corpus test/huggingface/models test/text/samples "$top"
cp --parents scripts/gpu-test.sh test/mpi/cut_link.sh "$top"
[[ ${3:-} != --with-data ]] || cp -rL /usr/share/datasets/fashion-mnist "$top"
if [[ ${3:-} == --with-data && -d ${LAMINA_TEST_DATA:-}/data/tinyshakespeare ]]; then
  mkdir "$top/data" && cp -rL "$LAMINA_TEST_DATA/data/tinyshakespeare" "$top/data"
  cp -rL "$LAMINA_TEST_DATA/singa" "$top"
  chmod -R u+w "$top"
fi

hosts_own='^(lib(cu|nv|nccl|mpi|lamina)|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so|ld-linux)'
mapfile -t ours < <(find "$top" -maxdepth 1 -type f -executable; find "$top/lib" -type f)
# What the MPI module needs comes with the host's MPI.
mapfile -t roots < <(printf '%s\n' "${ours[@]}" | grep -v '/mpi\.so$')
ldd "${roots[@]}" | awk '$2 == "=>" && $3 ~ /^\// { print $1, $3 }' | sort -u |
  grep -Ev "$hosts_own" | while read -r name path; do cp -L "$path" "$top/lib/$name"; done
strip --strip-unneeded "${ours[@]}"
for file in "${ours[@]}" "$top"/lib/*.so*; do
  [[ -L $file ]] || patchelf --set-rpath \
    "\$ORIGIN/$(realpath --relative-to="$(dirname "$file")" "$top/lib"):/usr/local/cuda/lib64" "$file"
done

tar -C "$stage" -cf - --exclude=__pycache__ lamina | xz -T0 -2 >"$archive"
say "$archive: $(du -h "$archive" | cut -f1). On the GPU host, unpack it and run lamina/scripts/gpu-test.sh"
