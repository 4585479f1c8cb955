#!/usr/bin/env bash
# Runs libFuzzer on each parser, or on those named, under AddressSanitizer and UBSan.
# What it learns stays in build-address/fuzz/, with its logs and any input that caused a fault.
#
#   fuzz.sh [SECONDS_EACH [TARGET...]]
set -euo pipefail
source "$(dirname "$0")/common.sh"
seconds=${1:-180}
targets=("${@:2}")
((${#targets[@]} > 0)) || mapfile -t targets < <(ls test/fuzz/corpus)
build_sanitized address lamina_fuzz

# Words for job files: the names of all fields and enum values.
mkdir -p build-address/fuzz
grep -oP '\w+(?= = \d)' src/proto/job.proto | sort -u | sed 's/.*/"&"/' >build-address/fuzz/words
scratch=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch"' EXIT

fuzz() {
  local target=$1 root=$PWD folder=$PWD/build-address/fuzz/$1 words=()
  [[ $target != job && $target != overrides ]] || words=(-dict="$folder/../words")
  mkdir -p "$folder/learnt" "$scratch/$target"
  cd "$scratch/$target" || return
  LAMINA_FUZZ=$target "$root/build-address/lamina_fuzz" "$folder/learnt" "$root/test/fuzz/corpus/$target" \
    -max_total_time="$seconds" -max_len=8192 -timeout=20 -rss_limit_mb=4000 -close_fd_mask=3 -artifact_prefix="$folder/" \
    "${words[@]}" >"$folder/log" 2>&1 || { echo "$target: a fault; see $folder/log" && return 1; }
  echo "$target: $(tail -1 "$folder/log")"
}
export -f fuzz
export seconds scratch UBSAN_OPTIONS=print_stacktrace=1
# shellcheck disable=SC2016
printf '%s\n' "${targets[@]}" | xargs -P "$(nproc)" -n 1 bash -c 'fuzz "$0"'
