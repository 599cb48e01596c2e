#!/bin/sh
# Installs tfshim: from a URL, from the binary beside this script in a release archive, or else from source.
# Nothing is changed before the last line, so a copy that was cut short on its way to `sh` does no harm.
set -eu

usage() {
  cat <<'EOF'
Usage: install.sh [--from URL] [--prefix DIR] [--no-modify-path] [--uninstall]

  --from URL         download a release: the directory that holds SHA256SUMS, or one archive in it
  --prefix DIR       put the binary in DIR/bin (default: ~/.local)
  --no-modify-path   leave the shells' start-up files alone
  --uninstall        remove what was installed, as DIR/bin/tfshim-uninstall does; state backups are kept
EOF
}

die() {
  printf 'tfshim: error: %s\n' "$*" >&2
  exit 1
}

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
prefix=${HOME:-}/.local
action=install
# A copy of this script is installed under that name, as a script that came through a pipe is gone afterwards.
uninstaller=bin/tfshim-uninstall
case /$0 in */"${uninstaller#bin/}") prefix=${here%/*} action=uninstall ;; esac
path_option=
url=
while [ $# -gt 0 ]; do
  case $1 in
    --prefix)
      [ -n "${2:-}" ] || { usage >&2 && exit 2; }
      prefix=$2
      shift
      ;;
    --prefix=?*) prefix=${1#--prefix=} ;;
    --from)
      [ -n "${2:-}" ] || { usage >&2 && exit 2; }
      url=$2
      shift
      ;;
    --from=?*) url=${1#--from=} ;;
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
binary=$prefix/bin/tfshim
link=$prefix/bin/terraform
# One line per file written: its checksum, its size and its path under the prefix.
receipt=$prefix/share/tfshim-receipt
staged=
downloads=
trap 'rm -rf -- ${staged:+"$staged"} ${downloads:+"$downloads"}' EXIT
trap 'exit 1' HUP INT TERM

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
  cp -- "$1" "$staged"
  chmod "$3" "$staged"
  mv -f -- "$staged" "$prefix/$2"
}

own_target() {
  case $(uname -s)-$(uname -m) in
    Linux-x86_64) echo x86_64-unknown-linux-gnu ;;
    Linux-aarch64 | Linux-arm64) echo aarch64-unknown-linux-gnu ;;
    Darwin-*)
      # A shell under Rosetta calls the machine x86_64.
      if [ "$(/usr/sbin/sysctl -n hw.optional.arm64 2>/dev/null)" = 1 ]; then
        echo aarch64-apple-darwin
      else
        echo x86_64-apple-darwin
      fi
      ;;
    *) die "there is no release for $(uname -sm); run install.sh in a checkout to build one" ;;
  esac
}

check_url() {
  case $url in *\?* | *\#*) die "--from takes a URL with no ? or # in it" ;; esac
  host=${url#*://}
  host=${host%%/*}
  case $host in *@*) die "--from takes no password, which other users could read; put it in ~/.netrc" ;; esac
  case ${url%%://*}://${host%:*} in
    https://?* | file://* | http://127.0.0.1 | http://localhost) ;;
    *) die "--from needs a URL that starts with https:// or file://, so that nobody can change the release on its way" ;;
  esac
}

fetch() { # NAME
  command -v curl >/dev/null || die "downloading needs curl; install it, or unpack a release archive and run its install.sh"
  curl --fail --silent --show-error --globoff --location --proto-redir =https --netrc-optional \
    --connect-timeout 30 --speed-limit 1 --speed-time 60 --output "$downloads/$1" "$url/$1" ||
    die "cannot download $url/$1
  Nothing was changed. Check the address and the network, and run this again."
}

sha256() { # FILE
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1
}

# Sets $archive, unless the URL named one, and $expected.
choose_archive() {
  wanted=${archive:-$(own_target).tar.gz}
  listed=$(LC_ALL=C sed -n 's/^[^0-9a-fA-F]*\([0-9a-fA-F]\{64\}\)[ *]*\(tfshim-[-+._0-9A-Za-z]*\)[[:space:]]*$/\1 \2/p' \
    "$downloads/SHA256SUMS" | awk -v end="$wanted" 'substr($2, length($2) - length(end) + 1) == end' | sort -u)
  [ -n "$listed" ] || die "$url/SHA256SUMS lists no ${archive:-tfshim-VERSION-$wanted}
  Nothing was changed. Check that the address is that of a tfshim release."
  [ "$(printf '%s\n' "$listed" | wc -l)" -eq 1 ] || die "$url/SHA256SUMS lists several releases. Name one:
$(printf '%s\n' "$listed" | while read -r _ name; do printf '  --from %s/%s\n' "$url" "$name"; done)"
  archive=${listed#* }
  expected=$(printf %s "${listed% *}" | tr A-F a-f)
}

# Leaves $here at an unpacked release that is whole and runs on this machine.
download() {
  check_url
  archive=
  case $url in *.tar.gz) archive=${url##*/} && url=${url%/*} ;; esac
  url=${url%/}
  downloads=$(mktemp -d "${TMPDIR:-/tmp}/tfshim-install.XXXXXX")
  fetch SHA256SUMS
  choose_archive
  fetch "$archive"
  actual=$(sha256 "$downloads/$archive")
  [ "$actual" = "$expected" ] || die "$url/$archive does not match its checksum
  expected $expected
  got      $actual
  Nothing was changed. Run this again; if it happens again, tell whoever published the release."
  here=$downloads/${archive%.tar.gz}
  if ! tar -xzf "$downloads/$archive" -C "$downloads" || [ ! -f "$here/bin/tfshim" ]; then
    die "$url/$archive is not a tfshim release. Nothing was changed."
  fi
  "$here/bin/tfshim" --version >/dev/null || die "the tfshim in $archive does not run on this machine
  Nothing was changed. A release needs macOS 11, or Linux with glibc 2.17, and a TMPDIR that allows programs to run.
  On any other system, run install.sh in a checkout to build it."
}

build() {
  grep -qs '^name = "tfshim"' "$here/Cargo.toml" ||
    die "$here holds neither a release of tfshim nor its source; name a release with --from URL"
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
  # Piped into a shell, this script has no directory of its own, and must not take the current one for it.
  [ -n "$url" ] || [ -f "$0" ] || die "there is nothing to install from; name a release with --from URL"
  [ -z "$url" ] || download
  built=$here/bin/tfshim
  [ -x "$built" ] || build
  place "$built" bin/tfshim 755
  # An older release's script would not know the name.
  if grep -qsF "$uninstaller" "$here/install.sh" && ! is_taken "$uninstaller"; then
    place "$here/install.sh" "$uninstaller" 755
  fi
  if [ -d "$here/share" ]; then
    while IFS= read -r file; do
      [ -z "$file" ] || is_taken "$file" || place "$here/$file" "$file" 644
    done <<EOF
$(cd "$here" && find share -type f)
EOF
  fi
  # Where DIR/bin is on PATH already, this makes `terraform` work without a new shell.
  [ -e "$link" ] || [ -L "$link" ] || ln -s tfshim "$link"
  printf 'Installed %s\n' "$binary"
  ! is_ours "$uninstaller" || printf 'To remove it again, run %s\n' "$prefix/$uninstaller"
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
