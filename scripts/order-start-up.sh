#!/usr/bin/env bash
# Prints start-up.ld: the functions that run before a pass-through call reaches Terraform. It needs valgrind.
#
#   cargo rustc --release --bin tfshim -- -C strip=none
#   scripts/order-start-up.sh target/release/tfshim >start-up.ld
set -euo pipefail
[ $# = 1 ] || { echo "Usage: scripts/order-start-up.sh UNSTRIPPED_RELEASE_BINARY" >&2 && exit 2; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{shims,real,tfenv/versions/1.9.8,pinned/env,plain}
cp "$1" "$work/shims/terraform"
# Empty files stand in for Terraform, as only what comes before it is traced.
touch "$work"/{real,tfenv/versions/1.9.8}/terraform "$work"/{pinned/env,plain}/main.tf
chmod +x "$work/real/terraform"
echo 1.9.8 >"$work/pinned/.terraform-version"
nm --defined-only "$1" | awk '$2 ~ /^[tTW]$/ { print $3 }' | sort -u >"$work/functions"

traced() { # DIR
  local call=(env -i -C "$work/$1" HOME="$work" TFENV_CONFIG_DIR="$work/tfenv" PATH="$work/shims:$work/real")
  # A first call writes down that the version was used, which later ones do not.
  "${call[@]}" "$work/shims/terraform" version >/dev/null 2>&1 || true
  "${call[@]}" "$(command -v valgrind)" -q --tool=callgrind --demangle=no --compress-strings=no --dump-before=execvp \
    --callgrind-out-file="$work/profile" "$work/shims/terraform" version >/dev/null 2>&1 || true
  sed -n "s/^c\?fn=\([^']*\).*/\1/p" "$work/profile.1" | sort -u | comm -12 - "$work/functions"
}

# The hashes in a name change with the compiler and the crates, so they become wildcards.
patterns() {
  sed -E 's/\.llvm\..*//; s/17h[0-9a-f]{16}E$/17h/; /^_R/ { s/Cs[0-9A-Za-z]+_/Cs*_/g; s/B[0-9A-Za-z]{0,2}_/B*_/g; }' |
    grep '^_[ZR]' | sort -u
}

pinned=$(traced pinned/env | patterns)
others=$(traced plain | patterns | comm -23 - <(echo "$pinned"))
cat <<END
/* Made by scripts/order-start-up.sh. Each call to terraform runs these functions. Side by side they take a few
   page faults, and spread over the whole program they took forty. A name that is out of date does no harm. */
SECTIONS {
  .text.start_up : {
$(printf '%s\n' "$others" "$pinned" | sed 's/.*/    *(.text.*&*)/')
    *(.text.main .text.*RawVec*8grow_one*)
    *crt1.o(.text)
    *crtbegin*.o(.text)
  }
} INSERT BEFORE .text;
END
