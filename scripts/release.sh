#!/usr/bin/env bash
# Builds release archives and their SHA256SUMS, and prints the archives' paths.
#
#   scripts/release.sh [DIR [TARGET...]]     default: dist, and this machine's target
#
# A Mac builds its own target. An x86-64 Linux machine builds both Linux targets, with tools from tests/parts.sh.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$root/dist}
mkdir -p "$out"
out=$(cd "$out" && pwd)
cd "$root"

glibc_floor=2.17
host=$(rustc -vV | sed -n 's/^host: //p')
targets=("${@:2}")
[ $# -gt 1 ] || targets=("$host")
build_dir=${CARGO_TARGET_DIR:-$root/target}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

die() {
  echo "scripts/release.sh: $*" >&2
  exit 1
}

# Each build_ function leaves $binary, and sets `run` to a command that starts it on this machine.
build_for_mac() {
  [ "$target" = "$host" ] || die "$target is built on a Mac with that processor, and this machine is $host"
  MACOSX_DEPLOYMENT_TARGET=11.0 cargo build --release --locked --bin tfshim --target "$target"
  run=("$binary")
}

build_for_linux() {
  local arch=${target%%-*} parts sysroot
  [ "$host" = x86_64-unknown-linux-gnu ] || die "$target is built on x86-64 Linux, and this machine is $host"
  parts=$(tests/parts.sh env-rust env-glibc zig)
  env PATH="$parts/env-rust/bin:$PATH" ZIG="$parts/bin/zig" ZIG_TARGET="$arch-linux-gnu.$glibc_floor" \
    "CC_${target//-/_}=$root/scripts/zig-cc.sh" "AR_${target//-/_}=$parts/bin/zig ar" \
    cargo rustc --release --locked --bin tfshim --target "$target" -- -C "linker=$root/scripts/zig-cc.sh"
  scripts/check-glibc.sh "$glibc_floor" "$binary"

  # On the oldest glibc itself, with every symbol bound at the start.
  sysroot=$parts/env-glibc/$arch-conda-linux-gnu/sysroot
  run=(env LD_BIND_NOW=1)
  if [ "$arch" != x86_64 ]; then
    run+=("$(tests/parts.sh "qemu-execve-$arch")/bin/qemu-execve-$arch")
  fi
  run+=("$sysroot/lib64/ld-$glibc_floor.so" --library-path "$sysroot/lib64" "$binary")
}

pack() {
  local version name top
  version=$("${run[@]}" --version | cut -d ' ' -f 2)
  name=tfshim-$version-$target
  top=$stage/$name
  mkdir -p "$top"/{bin,share/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}}
  cp "$binary" "$top/bin/"
  cp -R install.sh README.md LICENSE docs examples "$top/"
  "${run[@]}" manual --man "$top/share/man/man1"
  "${run[@]}" completions bash >"$top/share/bash-completion/completions/tfshim"
  "${run[@]}" completions zsh >"$top/share/zsh/site-functions/_tfshim"
  "${run[@]}" completions fish >"$top/share/fish/vendor_completions.d/tfshim.fish"
  chmod -R a+rX "$top"
  # COPYFILE_DISABLE keeps a Mac's `._` files out. The tour needs a checkout.
  COPYFILE_DISABLE=1 tar -C "$stage" --exclude '*.tfstate*' --exclude '.terraform*' --exclude 'tour*' \
    -czf "$out/$name.tar.gz" "$name"
  echo "$out/$name.tar.gz"
}

for target in "${targets[@]}"; do
  binary=$build_dir/$target/release/tfshim
  case $target in
    x86_64-apple-darwin | aarch64-apple-darwin) build_for_mac ;;
    x86_64-unknown-linux-gnu | aarch64-unknown-linux-gnu) build_for_linux ;;
    *) die "$target is not a released target; use {x86_64,aarch64}-{unknown-linux-gnu,apple-darwin}" ;;
  esac
  pack
done

cd "$out"
if command -v sha256sum >/dev/null; then sha256sum tfshim-*.tar.gz; else shasum -a 256 tfshim-*.tar.gz; fi >SHA256SUMS
