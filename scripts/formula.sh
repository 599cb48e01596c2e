#!/usr/bin/env bash
# Prints a Homebrew formula for the release archives in DIR (default: dist), which are published under URL.
set -euo pipefail

die() {
  echo "scripts/formula.sh: $*" >&2
  exit 1
}

[ $# = 2 ] || [ $# = 3 ] || { echo "Usage: scripts/formula.sh HOMEPAGE URL [DIR]" >&2 && exit 2; }
homepage=$1
url=${2%/}
dir=${3:-dist}
# These go into Ruby strings, where a quote, a backslash or a # would be code.
plain_url='^https://[-A-Za-z0-9._~:/%+]+$'
for address in "$homepage" "$url"; do
  [[ $address =~ $plain_url ]] || die "$address is not a plain https:// address"
done

shopt -s nullglob
version=
for archive in "$dir"/tfshim-*-{x86_64,aarch64}-{apple-darwin,unknown-linux-gnu}.tar.gz; do
  [[ ${archive##*/} =~ ^tfshim-([-+.0-9A-Za-z]+)-(x86_64|aarch64)- ]] || die "$archive is not named as a release is"
  [ "${version:=${BASH_REMATCH[1]}}" = "${BASH_REMATCH[1]}" ] ||
    die "$dir holds both $version and ${BASH_REMATCH[1]}; keep one release in it"
done
[ -n "$version" ] || die "$dir holds no release archive; build them with scripts/release.sh"

processor() { # BLOCK TARGET
  local name=tfshim-$version-$2.tar.gz sum
  if [ ! -f "$dir/$name" ]; then
    echo "scripts/formula.sh: warning: there is no $dir/$name, so the formula leaves that platform out" >&2
    return
  fi
  sum=$(if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$dir/$name") || return
  printf '    %s do\n      url "%s"\n      sha256 "%s"\n    end\n' "$1" "$url/$name" "${sum%% *}"
}

system() { # BLOCK TARGET_SUFFIX
  local blocks
  blocks=$(processor on_arm "aarch64-$2" && processor on_intel "x86_64-$2")
  [ -z "$blocks" ] || printf '\n  %s do\n%s\n  end\n' "$1" "$blocks"
}

cat <<RUBY
class Tfshim < Formula
  desc "Drop-in terraform that picks versions, backs up state and warns of accidents"
  homepage "$homepage"
  version "$version"
  license "MIT"
RUBY
system on_macos apple-darwin
system on_linux unknown-linux-gnu
cat <<'RUBY'

  def install
    bin.install "bin/tfshim"
    man1.install Dir["share/man/man1/*"]
    bash_completion.install "share/bash-completion/completions/tfshim"
    zsh_completion.install "share/zsh/site-functions/_tfshim"
    fish_completion.install "share/fish/vendor_completions.d/tfshim.fish"
  end

  def caveats
    <<~TEXT
      To have `terraform` run through tfshim, run this once and open a new terminal:
        tfshim setup
    TEXT
  end

  test do
    assert_match version.to_s, shell_output("#{bin}/tfshim --version")
  end
end
RUBY
