#!/usr/bin/env bash
# On a GPU host, in a checkout that is built or in an unpacked bundle: runs the GPU tests, with no
# skip allowed.
#
#   gpu-test.sh                     on the card as it is
#   gpu-test.sh --emulate [CARD...] under the limits of smaller cards, side by side; by default all five
#   gpu-test.sh --sanitize          under compute-sanitizer
set -euo pipefail
cd "$(dirname "$0")/.."
tests=./lamina_tests
[[ -x $tests ]] || tests=${BUILD:-build}/lamina_tests
export LAMINA_REQUIRE_GPU=1 LAMINA_REQUIRE_DATA=1
on_gpu='*/gpu:*Gpu.*'

emulate() {
  (($# > 0)) || set -- t4 a100 rtx3060 rtx4090 rtx5070
  local card failed=0
  local -A runs
  logs=$(mktemp -d)
  trap 'rm -rf "$logs"' EXIT
  # Left out: tests that take minutes or fill the card, since the runs share it.
  for card; do
    LAMINA_EMULATE_GPU=$card "$tests" --gtest_brief=1 --gtest_filter="$on_gpu-Slow*:*DoesNotFit*" >"$logs/$card" 2>&1 &
    runs[$card]=$!
  done
  for card; do
    wait "${runs[$card]}" || failed=1
    echo "==> as $card" && cat "$logs/$card"
    LAMINA_EMULATE_GPU=$card "$tests" --gtest_brief=1 --gtest_filter='Gpu.*DoesNotFit*' || failed=1
  done
  return $failed
}

sanitize() { compute-sanitizer --error-exitcode 1 --target-processes application-only "$@" --gtest_brief=1; }

case ${1:-} in
  "") "$tests" --gtest_brief=1 --gtest_filter="$on_gpu" ;;
  --emulate) emulate "${@:2}" ;;
  --sanitize)
    # Left out: tests that only start other processes, and those that fill the card.
    sanitize --tool memcheck "$tests" \
      --gtest_filter="$on_gpu-Slow*:Commands.*:Plugins.*:ReadyJobs.*:Singas*:Fitting.*:Kills.*:*Faults.*:SeveralRanks.*:NamedGpu.*:*DoesNotFit*"
    # This is far slower, so it takes only Lamina's own kernels, in the tests that reach each of them.
    sanitize --tool racecheck --kernel-name kns=lamina "$tests" \
      --gtest_filter='*OfEachKernel/gpu:*AgainstPyTorch.*/gpu:Updaters.*/gpu:Gpu.TrainsInBf16*:*OtherKernels/gpu:*OnGpu.OneStep*'
    ;;
  *) echo "usage: gpu-test.sh [--emulate [CARD...] | --sanitize]" >&2 && exit 2 ;;
esac
