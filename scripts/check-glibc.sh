#!/usr/bin/env bash
# Fails if BINARY needs a glibc newer than VERSION, or a shared library that is not part of glibc.
set -euo pipefail
[ $# = 2 ] || { echo "Usage: scripts/check-glibc.sh VERSION BINARY" >&2 && exit 2; }
floor=$1
binary=$2

die() {
  echo "scripts/check-glibc.sh: $binary $*" >&2
  exit 1
}

needs=$(LC_ALL=C readelf --wide --dynamic --version-info "$binary")
newest=$(sed -n 's/.*Name: GLIBC_\([^ ]*\).*/\1/p' <<<"$needs" | sort -V | tail -n 1)
[ -n "$newest" ] || die "names no glibc version"
[ "$(printf '%s\n' "$newest" "$floor" | sort -V | tail -n 1)" = "$floor" ] || die "needs glibc $newest, which is newer than $floor"
while read -r library; do
  case $library in
    libc.so.6 | libm.so.6 | libdl.so.2 | libpthread.so.0 | librt.so.1 | libutil.so.1 | ld-linux-*) ;;
    *) die "needs $library, which is not part of glibc" ;;
  esac
done < <(sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' <<<"$needs")
echo "$binary needs glibc $newest" >&2
