#!/bin/sh
# Installs tfshim: from the binary beside this script in a release archive, or else from source.
set -eu

usage() {
  cat <<'EOF'
Usage: install.sh [--prefix DIR] [--no-modify-path] [--uninstall]

  --prefix DIR       put the binary in DIR/bin (default: ~/.local)
  --no-modify-path   leave the shells' start-up files alone
  --uninstall        remove what was installed; state backups are kept
EOF
}

die() {
  printf 'tfshim: error: %s\n' "$*" >&2
  exit 1
}

prefix=${HOME:-}/.local
action=install
path_option=
while [ $# -gt 0 ]; do
  case $1 in
    --prefix)
      [ -n "${2:-}" ] || { usage >&2 && exit 2; }
      prefix=$2
      shift
      ;;
    --prefix=?*) prefix=${1#--prefix=} ;;
    --no-modify-path) path_option=--no-modify-path ;;
    --uninstall) action=uninstall ;;
    -h | --help) usage && exit 0 ;;
    *) usage >&2 && exit 2 ;;
  esac
  shift
done

case $prefix in
  /*) ;;
  \~/*) prefix=$HOME/${prefix#??} ;;
  *) prefix=$PWD/$prefix ;;
esac
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
binary=$prefix/bin/tfshim
link=$prefix/bin/terraform
# One line per file written: its checksum, its size and its path under the prefix.
receipt=$prefix/share/tfshim-receipt

entry() { # PATH_UNDER_PREFIX [FILE]
  printf '%s %s\n' "$(cksum <"${2:-$prefix/$1}")" "$1"
}

is_ours() { # PATH_UNDER_PREFIX
  [ -f "$prefix/$1" ] && [ ! -L "$prefix/$1" ] && [ -f "$receipt" ] && grep -qxF -- "$(entry "$1")" "$receipt"
}

is_taken() { # PATH_UNDER_PREFIX
  { [ -e "$prefix/$1" ] || [ -L "$prefix/$1" ]; } && ! is_ours "$1"
}

# By rename, so a run that is using the old binary goes on undisturbed. The receipt is written
# first, so an install that is cut short can be repeated.
place() { # FILE PATH_UNDER_PREFIX MODE
  mkdir -p -- "$(dirname -- "$prefix/$2")" "$prefix/share"
  line=$(entry "$2" "$1")
  { [ -f "$receipt" ] && grep -qxF -- "$line" "$receipt"; } || printf '%s\n' "$line" >>"$receipt"
  staged=$(mktemp "$prefix/$2.XXXXXX")
  trap 'rm -f -- "$staged"' EXIT
  cp -- "$1" "$staged"
  chmod "$3" "$staged"
  mv -f -- "$staged" "$prefix/$2"
}

build() {
  command -v cargo >/dev/null || die "building needs Rust 1.94 or later and a C compiler; install those, or use a release archive"
  target=${CARGO_TARGET_DIR:-$here/target}
  (cd "$here" && cargo build --release --locked --bin tfshim) || die "the build failed"
  case $target in /*) ;; *) target=$here/$target ;; esac
  built=$target/${CARGO_BUILD_TARGET:+$CARGO_BUILD_TARGET/}release/tfshim
}

install() {
  if is_taken bin/tfshim; then
    die "$binary was not written by this script; remove it, or choose another place with --prefix"
  fi
  built=$here/bin/tfshim
  [ -x "$built" ] || build
  place "$built" bin/tfshim 755
  if [ -d "$here/share" ]; then
    (cd "$here" && find share -type f) | while IFS= read -r file; do
      is_taken "$file" || place "$here/$file" "$file" 644
    done
  fi
  # Where DIR/bin is on PATH already, this makes `terraform` work without a new shell.
  [ -e "$link" ] || [ -L "$link" ] || ln -s tfshim "$link"
  printf 'Installed %s\n' "$binary"
  "$binary" setup ${path_option:+"$path_option"}
}

uninstall() {
  is_ours bin/tfshim || die "this script did not install $binary; name the right place with --prefix"
  "$binary" setup --remove ${path_option:+"$path_option"}
  if [ "$(readlink -- "$link" || true)" = tfshim ]; then
    rm -f -- "$link"
  fi
  while read -r _ _ file; do
    if is_ours "$file"; then
      rm -f -- "$prefix/$file"
    fi
  done <"$receipt"
  rm -f -- "$receipt"
  printf 'Removed %s\n' "$binary"
}

"$action"
