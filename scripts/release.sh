#!/usr/bin/env bash
# Builds this machine's release archive, and its checksum, into DIR (default: dist).
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$root/dist}
mkdir -p "$out"
out=$(cd "$out" && pwd)
cd "$root"

cargo build --release --locked --bin tfshim
binary=${CARGO_TARGET_DIR:-target}/release/tfshim
version=$("$binary" --version)
name=tfshim-${version#tfshim }-$(rustc -vV | sed -n 's/^host: //p')
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
top=$stage/$name

mkdir -p "$top"/{bin,share/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}}
cp "$binary" "$top/bin/"
cp -R install.sh README.md LICENSE docs examples "$top/"
"$binary" manual --man "$top/share/man/man1"
"$binary" completions bash >"$top/share/bash-completion/completions/tfshim"
"$binary" completions zsh >"$top/share/zsh/site-functions/_tfshim"
"$binary" completions fish >"$top/share/fish/vendor_completions.d/tfshim.fish"
tar -C "$stage" --exclude '*.tfstate*' --exclude '.terraform*' -czf "$out/$name.tar.gz" "$name"

cd "$out"
if command -v sha256sum >/dev/null; then sha256sum tfshim-*.tar.gz; else shasum -a 256 tfshim-*.tar.gz; fi >SHA256SUMS
echo "$out/$name.tar.gz"
