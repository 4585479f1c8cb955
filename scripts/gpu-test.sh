#!/usr/bin/env bash
# On a GPU host, in a checkout that is built or in an unpacked bundle: runs the GPU tests, with no
# skip allowed. With --sanitize, runs them under compute-sanitizer instead.
set -euo pipefail
cd "$(dirname "$0")/.."
tests=./lamina_tests
[[ -x $tests ]] || tests=${BUILD:-build}/lamina_tests
export LAMINA_REQUIRE_GPU=1 LAMINA_REQUIRE_DATA=1
on_gpu='*/gpu:*Gpu.*'

if [[ ${1:-} != --sanitize ]]; then
  exec "$tests" --gtest_brief=1 --gtest_filter="$on_gpu"
fi
sanitize() { compute-sanitizer --error-exitcode 1 --target-processes application-only "$@" --gtest_brief=1; }
# Left out: tests that only start other processes, and those that fill the card.
sanitize --tool memcheck "$tests" \
  --gtest_filter="$on_gpu-Slow*:Commands.*:Plugins.*:ReadyJobs.*:Singas*:Fitting.*:Kills.*:*Faults.*:SeveralRanks.*:NamedGpu.*:*DoesNotFit*"
# This is far slower, so it takes only Lamina's own kernels, in the tests that reach each of them.
sanitize --tool racecheck --kernel-name kns=lamina "$tests" \
  --gtest_filter='*OfEachKernel/gpu:*AgainstPyTorch.*/gpu:Updaters.*/gpu:Gpu.TrainsInBf16*:*OtherKernels/gpu:FusedOnGpu.OneStep*'
