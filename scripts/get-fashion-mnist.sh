#!/usr/bin/env bash
# Puts Fashion-MNIST (Zalando Research, MIT licence) where the jobs in conf/ look for it: from the
# distribution's package or, if there is none, from the publisher.
#
# With a folder as its argument, it downloads to there. FASHION_MNIST_URL names a mirror.
set -euo pipefail
folder=$(realpath -m "${1:-/usr/share/datasets/fashion-mnist}")
source "$(dirname "$0")/common.sh"

url=${FASHION_MNIST_URL:-http://fashion-mnist.s3-website.eu-central-1.amazonaws.com}
# Of the unpacked files, since the package and the publisher compress them differently.
declare -A sha256=(
  [train-images-idx3-ubyte.gz]=c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
  [train-labels-idx1-ubyte.gz]=bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
  [t10k-images-idx3-ubyte.gz]=5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
  [t10k-labels-idx1-ubyte.gz]=0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
)

missing=()
for file in "${!sha256[@]}"; do [[ -s $folder/$file ]] || missing+=("$file"); done
((${#missing[@]} > 0)) || exit 0

if (($# == 0)) && ! is_installed dataset-fashion-mnist; then
  update_package_lists
  if apt-cache show dataset-fashion-mnist &>/dev/null; then
    install_packages dataset-fashion-mnist
    exit
  fi
fi

command -v curl >/dev/null || install_packages curl ca-certificates
download=$(mktemp)
trap 'rm -f "$download"' EXIT
for file in "${missing[@]}"; do
  say "downloading $url/$file"
  curl --fail --silent --show-error --location --retry 3 --output "$download" "$url/$file"
  [[ $(gzip -dc <"$download" | sha256sum) == "${sha256[$file]} "* ]] ||
    die "$url/$file does not have the expected checksum, and was not kept"
  install -D -m 644 "$download" "$folder/$file" 2>/dev/null ||
    as_root install -D -m 644 "$download" "$folder/$file"
done
