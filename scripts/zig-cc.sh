#!/usr/bin/env bash
# The C compiler and linker of scripts/release.sh: zig, which can link against an old glibc for any processor.
set -euo pipefail
arguments=()
for argument in "$@"; do
  case $argument in
    # zig names targets in its own way, and its linker does not take this option.
    --target=* | -Wl,--fix-cortex-a53-843419) ;;
    *) arguments+=("$argument") ;;
  esac
done
exec "$ZIG" cc -target "$ZIG_TARGET" "${arguments[@]}"
