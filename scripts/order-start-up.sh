#!/usr/bin/env bash
# Prints start-up.ld: the functions that a pass-through call runs, and then those of a plan. It needs valgrind.
#
#   cargo rustc --release --bin tfshim -- -C strip=none -C link-arg=-Wl,-Map=target/map
#   scripts/order-start-up.sh target/release/tfshim target/map >start-up.ld
set -euo pipefail
export LC_ALL=C
[ $# = 2 ] || { echo "Usage: scripts/order-start-up.sh UNSTRIPPED_RELEASE_BINARY LLD_MAP" >&2 && exit 2; }
valgrind=$(command -v valgrind) || { echo "scripts/order-start-up.sh: install valgrind first" >&2 && exit 1; }
real=$("$(dirname "$0")/../tests/parts.sh" terraform-1.15.5)/terraform-1.15.5
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{shims,tfenv/versions/1.15.5,pinned/env,plain}
cp "$1" "$work/shims/terraform"
ln -s "$real/terraform" "$work/tfenv/versions/1.15.5/terraform"
echo 1.15.5 >"$work/pinned/.terraform-version"
echo 'resource "terraform_data" "a" { count = 20 }' | tee "$work/pinned/env/main.tf" >"$work/plain/main.tf"
# Each function with its section, which for one of several identical functions may bear another's name.
awk 'match($5, /:\(/) { section = substr($5, RSTART + 2); sub(/\)$/, "", section); print $1, section }' "$2" |
  grep ' \.text\.' | sort >"$work/sections"
nm --defined-only "$1" | awk '$2 ~ /^[tTW]$/ { sub(/^0+/, "", $1); print $1, $3 }' | sort |
  join -o 1.2,2.2 - "$work/sections" | sort >"$work/functions"

padding=()
sealed() { # DIR COMMAND...
  env -i -C "$work/$1" HOME="$work" TFENV_CONFIG_DIR="$work/tfenv" PATH="$work/shims:$real" CHECKPOINT_DISABLE=1 \
    "${padding[@]}" "${@:2}" >/dev/null 2>&1
}

traced() { # DIR SUBCOMMAND
  # A first call writes down things that later ones only read.
  sealed "$1" terraform "$2"
  rm -f "$work"/profile.*
  sealed "$1" "$valgrind" -q --tool=callgrind --demangle=no --compress-strings=no --dump-before=execvp \
    --callgrind-out-file="$work/profile.%p" "$work/shims/terraform" "$2"
  sed -n "s/^c\?fn=\([^']*\).*/\1/p" "$work"/profile.* | sort -u | join -o 2.2 - "$work/functions"
}

# The hashes and positions in a Rust name change with the compiler and the crates, so they become wildcards.
patterns() {
  sed -E 's/\.llvm\..*//; /\._R/ { s/Cs[0-9A-Za-z]+_/Cs*_/g; s/B[0-9A-Za-z]{0,2}_/B*_/g; s/$/*/; }' | sort -u
}

sealed plain terraform apply -auto-approve
pinned=$(traced pinned/env version | patterns)
# A shell's environment is large enough to take other paths through a sort.
padding=({Z..A}"=1")
in_a_shell=$(traced pinned/env version | patterns)
on_path=$(traced plain version | patterns)
# The start of a long name tells it from nearly all others.
plan=$(traced plain plan | patterns | sed -E 's/^(.{160}).*/\1*/')
cat <<END
/* Made by scripts/order-start-up.sh. Side by side, these functions take far fewer page faults than they would
   spread over the whole program. A name that is out of date does no harm. */
SECTIONS {
  /* The kernel maps 64 KiB at each fault. */
  .init : ALIGN(0x10000) { KEEP(*(SORT_NONE(.init))) }
  .plt : { *(.plt) }
  .text.start_up : {
    *crt1.o(.text)
    *crtbegin*.o(.text)
$(printf '%s\n' "$pinned" "$in_a_shell" "$on_path" "$plan" | awk '!seen[$0]++ { print "    *(" $0 ")" }')
  }
} INSERT BEFORE .text;
SECTIONS {
  /* Into the first 64 KiB, which the loader has mapped already. */
  .rodata.start_up : { *(.rodata.cst4 .rodata.cst8 .rodata.cst16 .rodata.cst32) }
} INSERT BEFORE .rodata;
END
