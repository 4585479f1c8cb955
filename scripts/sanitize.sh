#!/usr/bin/env bash
# Runs the CPU tests under AddressSanitizer and UBSan, or those with threads under ThreadSanitizer.
#
#   sanitize.sh address|thread [CTEST ARGUMENTS]
set -euo pipefail
source "$(dirname "$0")/common.sh"
kind=${1:-}
case $kind in
  address) chosen=. ;;
  thread) chosen='^(ExactResume|Faults|Training|BatchesOfData|ImageFolders|Tables|Models|Predictors|Gradients|Threading|Microkernels|Ensembles)\.' ;;
  *) die "usage: scripts/sanitize.sh address|thread [CTEST ARGUMENTS]" ;;
esac
shift

build_sanitized "$kind" lamina_tests
export ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
echo leak:argz_add_sep >"build-$kind/leaks"  # glibc's, where LOCPATH is set.
export LSAN_OPTIONS=suppressions=$PWD/build-$kind/leaks:print_suppressions=0
export TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1 allocator_may_return_null=1"
export OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive
# Left out too: tests that measure or cap memory or time, and those of whole data sets.
ctest --test-dir "build-$kind" --output-on-failure --no-tests=error --parallel "$(nproc)" -R "$chosen" \
  -E '^Slow|/gpu$|Gpu\.|^Limits\.|^ReadyJobs\.|^SingasExamples\.|MemoryFlat|RunOutOfMemory|InSeconds' "$@"
