#!/usr/bin/env bash
# Installs what is missing, builds Lamina, and trains conf/mlp.conf: on a GPU if there is one and a
# CUDA toolkit, else on the CPU. Arguments go to `lamina train`.
set -euo pipefail
source "$(dirname "$0")/common.sh"

has_gpu() { nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU'; }
has_toolkit() {
  PATH=${CUDA_HOME:-/usr/local/cuda}/bin:$PATH nvcc --version 2>/dev/null |
    grep -Eq 'release (1[2-9]|[2-9][0-9])\.'
}
build_with_cuda() { configure -DLAMINA_CUDA="$1" -DLAMINA_TESTS=OFF && build --target lamina_cli; }

scripts/install-deps.sh
scripts/get-fashion-mnist.sh

say "building; the first time takes about four minutes on two cores, or twice that with CUDA"
if ! has_gpu; then
  no_gpu="no NVIDIA GPU was found"
elif ! has_toolkit; then
  no_gpu="there is a GPU, but no CUDA toolkit of version 12 or later"
elif ! build_with_cuda ON; then
  no_gpu="the build with CUDA failed, as shown above"
fi
[[ -z ${no_gpu:-} ]] || build_with_cuda OFF

say "build/lamina train conf/mlp.conf $*"
build/lamina train conf/mlp.conf ${no_gpu:+--device cpu} "$@"

[[ -z ${no_gpu:-} ]] || cat >&2 <<END

That ran on the CPU, because $no_gpu. For a GPU:
  1. Install NVIDIA's driver, so that nvidia-smi lists the card.
  2. Install the CUDA toolkit, 12 or later: https://developer.nvidia.com/cuda-downloads
     Put nvcc on PATH, or set CUDA_HOME. The kCudnn layer types also use cuDNN 9.
  3. Run scripts/quickstart.sh again.
END
