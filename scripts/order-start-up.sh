#!/usr/bin/env bash
# Prints start-up.ld: the functions that a pass-through call runs, and then those of a plan. It needs valgrind.
#
#   cargo rustc --release --bin tfshim -- -C strip=none
#   scripts/order-start-up.sh target/release/tfshim >start-up.ld
set -euo pipefail
[ $# = 1 ] || { echo "Usage: scripts/order-start-up.sh UNSTRIPPED_RELEASE_BINARY" >&2 && exit 2; }
valgrind=$(command -v valgrind) || { echo "scripts/order-start-up.sh: install valgrind first" >&2 && exit 1; }
real=$("$(dirname "$0")/../tests/parts.sh" terraform-1.15.5)/terraform-1.15.5
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{shims,tfenv/versions/1.15.5,pinned/env,plain}
cp "$1" "$work/shims/terraform"
ln -s "$real/terraform" "$work/tfenv/versions/1.15.5/terraform"
echo 1.15.5 >"$work/pinned/.terraform-version"
echo 'resource "terraform_data" "a" { count = 20 }' | tee "$work/pinned/env/main.tf" >"$work/plain/main.tf"
nm --defined-only "$1" | awk '$2 ~ /^[tTW]$/ { print $3 }' | sort -u >"$work/functions"

sealed() { # DIR COMMAND...
  # A shell's environment is large enough to take other paths through a sort.
  env -i -C "$work/$1" HOME="$work" TFENV_CONFIG_DIR="$work/tfenv" PATH="$work/shims:$real" CHECKPOINT_DISABLE=1 \
    {Z..A}=1 "${@:2}" >/dev/null 2>&1
}

traced() { # DIR SUBCOMMAND
  # A first call writes down things that later ones only read.
  sealed "$1" terraform "$2"
  rm -f "$work"/profile.*
  sealed "$1" "$valgrind" -q --tool=callgrind --demangle=no --compress-strings=no --dump-before=execvp \
    --callgrind-out-file="$work/profile.%p" "$work/shims/terraform" "$2"
  sed -n "s/^c\?fn=\([^']*\).*/\1/p" "$work"/profile.* | sort -u | comm -12 - "$work/functions"
}

# The hashes and positions in a Rust name change with the compiler and the crates, so they become wildcards.
# The start of a long one is enough to tell it from nearly all others.
patterns() {
  sed -E 's/\.llvm\..*//; /^_R/ { s/Cs[0-9A-Za-z]+_/Cs*_/g; s/B[0-9A-Za-z]{0,2}_/B*_/g; s/^(.{1,160}).*/*\1*/; s/\*\*$/*/; }' | sort -u
}

sealed plain terraform apply -auto-approve
pinned=$(traced pinned/env version | patterns)
on_path=$(traced plain version | patterns)
plan=$(traced plain plan | patterns)
cat <<END
/* Made by scripts/order-start-up.sh. Side by side, these functions take a fifth of the page faults that they would
   take spread over the whole program. A name that is out of date does no harm. */
SECTIONS {
  /* The kernel maps 64 KiB at each fault. */
  .init : ALIGN(0x10000) { KEEP(*(SORT_NONE(.init))) }
  .plt : { *(.plt) }
  .text.start_up : {
    *crt1.o(.text)
    *crtbegin*.o(.text)
    *(.text.*RawVec*8grow_one* .text.*smallsort*OsString*)
$(printf '%s\n' "$pinned" "$on_path" "$plan" | awk '!seen[$0]++ { print "    *(.text." $0 ")" }')
  }
} INSERT BEFORE .text;
END
