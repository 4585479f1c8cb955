#!/usr/bin/env bash
# Uses Lamina from outside its tree, as its users do.   packaging.sh CASE BUILD_FOLDER
set -euo pipefail
source_folder=$(realpath "$(dirname "$0")/..")
build=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}
make_project() { cmake -S "$1" -B "$1/build" -G Ninja "${@:2}" && cmake --build "$1/build"; }
expect_accuracy() { awk -F'"accuracy":' -v least="$1" 'NF > 1 && $2 + 0 >= least { ok = 1 } END { exit !ok }'; }

# Installs, and then moves what it installed.
install_elsewhere() {
  cmake --install "$build" --prefix "$scratch/first"
  mv first "moved prefix"
  prefix="$scratch/moved prefix"
  PATH=$prefix/bin:$PATH
}

# The program must get all of Lamina from its own tree, and nothing there may name the build or the source.
expect_self_contained() {
  ldd "$1/bin/lamina" | grep -F "liblamina.so" | grep -qF "$1" || fail "it uses another liblamina"
  ! grep -rlF -e "$build" -e "$source_folder/" "$1/lib" "$1/bin" "$1/include" --exclude='cuda*.so' ||
    fail "those files name the build tree"
}

case $1 in
  InstalledExamples)
    install_elsewhere
    expect_self_contained "$prefix"
    cp -r "$prefix"/share/lamina/examples/* .
    for example in bilinear_layer custom_layer custom_training mlp train_from_memory; do
      make_project $example -DCMAKE_PREFIX_PATH="$prefix"
    done
    mlp/build/mlp_example
    train_from_memory/build/train_from_memory
    (cd custom_training/build && lamina train job.conf)
    (
      cd bilinear_layer/build
      lamina train job.conf --json | expect_accuracy 0.95
      lamina predict runs/bilinear/model.safetensors rows.npy -o chances.npy --plugin libbilinear.so
      lamina export runs/bilinear/model.safetensors -o bilinear.onnx --plugin libbilinear.so
    )
    cd custom_layer/build
    lamina train job.conf --json | expect_accuracy 0.97
    lamina gradcheck job.conf

    sed -i 's/gate + beta/gate - beta/' ../swish.cc
    cmake --build .
    status=0
    lamina gradcheck job.conf --device cpu 2>errors || status=$?
    ((status == 1)) || fail "a wrong gradient gave the status $status"
    grep -q 'layer "act1"' errors
    ;;
  ReleasedExamples)  # The examples of the first release, unchanged, against today's headers.
    install_elsewhere
    tar -xf "$source_folder/test/released/examples-7dc3b33.tar.gz" --strip-components=1
    for example in custom_layer custom_training mlp predict; do
      make_project $example -DCMAKE_PREFIX_PATH="$prefix"
    done
    mlp/build/mlp_example
    (cd custom_training/build && lamina train job.conf)
    (cd custom_layer/build && lamina train job.conf --json | expect_accuracy 0.97 && lamina gradcheck job.conf)
    table/make_table.sh 300 >customers.csv
    lamina fit customers.csv --target churned
    for language in cpp c; do predict/build/predict_$language runs/customers/model.safetensors; done
    ;;
  NewLayer)
    install_elsewhere
    lamina new-layer Soft-Gate2
    ! lamina new-layer Soft-Gate2 || fail "it wrote over a project"
    make_project Soft-Gate2
    cd Soft-Gate2/build
    ctest --output-on-failure --no-tests=error
    lamina gradcheck job.conf
    lamina train job.conf --json | expect_accuracy 0.8
    lamina export runs/soft_gate2/model.safetensors -o gate.onnx --plugin libsoft_gate2_layer.so
    ;;
  NewLayerAgainstTheBuildFolder)
    "$build/lamina" new-layer gamma
    make_project gamma
    ctest --test-dir gamma/build --output-on-failure --no-tests=error
    ;;
  Packages)
    cpack --config "$build/CPackConfig.cmake" -B packages
    dpkg-deb --field packages/*.deb Depends | tee depends
    grep -q libprotobuf depends
    openblas=$(ldd "$build/lamina" | awk '/libopenblas/ { print $3 }')
    owner=$(dpkg-query --search "$(realpath "$openblas")" | cut -d: -f1)
    grep -Eq "(^|, )$owner( \([^)]*\))?(,|$)" depends || fail "it does not depend on $owner"
    dpkg-deb --extract packages/*.deb deb
    mkdir tarball && tar -C tarball --strip-components=1 -xf packages/*.tar.gz
    for prefix in "$scratch/deb/usr" "$scratch/tarball"; do
      expect_self_contained "$prefix"
      "$prefix/bin/lamina" train "$prefix/share/lamina/conf/mlp.conf" --set epochs=1 --json | expect_accuracy 0.8
    done
    PATH=$prefix/bin:$PATH
    # shellcheck source=../scripts/completion.bash
    source "$prefix/share/bash-completion/completions/lamina"
    COMP_WORDS=(lamina gr) COMP_CWORD=1 && _lamina
    [[ ${COMPREPLY[*]} == gradcheck ]] || fail "commands are not completed"
    COMP_WORDS=(lamina train --re) COMP_CWORD=2 && _lamina
    [[ ${COMPREPLY[*]} == --resume ]] || fail "flags are not completed"
    ;;
  FetchContent)
    mkdir upstream app
    cp -r "$source_folder"/{CMakeLists.txt,cmake,include,src} upstream
    git -C upstream init -q -b main && git -C upstream add .
    git -C upstream -c user.name=test -c user.email=test@localhost commit -qm Lamina
    cp "$source_folder"/examples/mlp/mlp.cc "$source_folder"/examples/custom_layer/{swish.*,job.conf,*.npy} app
    cat >app/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(app CXX)
include(FetchContent)
FetchContent_Declare(lamina GIT_REPOSITORY file://$scratch/upstream GIT_TAG main)
FetchContent_MakeAvailable(lamina)
add_executable(app mlp.cc)
target_link_libraries(app PRIVATE lamina::lamina)
lamina_add_plugin(swish swish.cc swish.proto swish.cu)
END
    make_project app
    cd app/build
    ./app
    _deps/lamina-build/lamina train ../job.conf --json | expect_accuracy 0.97
    ;;
  *) fail "unknown case $1" ;;
esac
