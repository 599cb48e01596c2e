#!/usr/bin/env bash
# Fetches the real programs that the tests run, once, and prints the directory that holds them.
#
#   terraform-V/terraform   tofu-V/tofu   provider-NAME-V/terraform-provider-NAME_vV   bin/TOOL
#
# They come from conda-forge where a conda client exists, and otherwise from their makers' releases
# and from PATH. Extra arguments name parts that only the benchmarks need: aws, mise.
set -euo pipefail

parts=${TFSHIM_TEST_PARTS:-${XDG_CACHE_HOME:-$HOME/.cache}/tfshim-tests}
conda=$(command -v micromamba || command -v mamba || command -v conda || true)
os=$(uname -s | tr '[:upper:]' '[:lower:]')
case $(uname -m) in
  x86_64) arch=amd64 ;;
  *) arch=arm64 ;;
esac

die() {
  echo "tests/parts.sh: $*" >&2
  exit 1
}

conda_env() { # PREFIX ARGS...
  local prefix=$1
  shift
  "$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2 ||
    die "cannot install $* from conda-forge"
}

# Installs one self-contained executable as DIR/NAME.
executable() { # DIR NAME CONDA_SPEC URL
  local dir=$parts/$1 name=$2 spec=$3 url=$4 stage found
  [ -x "$dir/$name" ] && return
  echo "fetching $1/$name" >&2
  stage=$(mktemp -d "$parts/.stage.XXXXXX")
  if [ -n "$conda" ]; then
    conda_env "$stage/env" --no-deps "$spec"
  else
    curl -fsSL --retry 3 -o "$stage/download" "$url" || die "cannot download $url"
    case $url in
      *.zip) unzip -q "$stage/download" -d "$stage/env" ;;
      *) mkdir "$stage/env" && install -m 755 "$stage/download" "$stage/env/$name" ;;
    esac
  fi
  found=$(find "$stage/env" -type f \( -name "$name" -o -name "${name}_x*" \) -perm -100 | head -n 1)
  [ -n "$found" ] || die "$spec holds no $name"
  mkdir -p "$dir"
  cp "$found" "$stage/$name"
  mv "$stage/$name" "$dir/$name"
  rm -rf "$stage"
}

hashicorp_url() { # PRODUCT VERSION
  local build=$arch
  case $os-$1-$2 in darwin-terraform-0.*) build=amd64 ;; esac
  echo "https://releases.hashicorp.com/$1/$2/$1_$2_${os}_$build.zip"
}

provider() { # NAME VERSION
  local package=terraform-provider-$1
  executable "provider-$1-$2" "${package}_v$2" "$package=$2" "$(hashicorp_url "$package" "$2")"
}

# Links programs that need their own libraries into bin/.
tools() { # CONDA_PACKAGE PROGRAM...
  local package=$1 program path
  shift
  for program in "$@"; do
    [ -x "$parts/bin/$program" ] && continue
    if [ -n "$conda" ]; then
      path=$parts/env-$package/bin/$program
      [ -x "$path" ] || { rm -rf "$parts/env-$package" && conda_env "$parts/env-$package" "$package"; }
    else
      path=$(PATH=$PATH:$(pg_config --bindir 2>/dev/null || true) command -v "$program") ||
        die "$program is missing: install $package, or micromamba, and run this again"
    fi
    ln -sf "$path" "$parts/bin/$program"
  done
}

python_tool() { # PROGRAM REQUIREMENT...
  local program=$1 venv=$parts/venv-$1
  shift
  [ -x "$parts/bin/$program" ] && return
  echo "fetching $program" >&2
  rm -rf "$venv"
  python3 -m venv "$venv" || die "python3 with venv is needed for $program"
  "$venv/bin/pip" install -q --no-compile "$@" >&2 || die "cannot install $*"
  # A launcher, because some of these scripts look for the interpreter beside their own path.
  printf '#!/bin/sh\nexec %q "$@"\n' "$venv/bin/$program" >"$parts/bin/$program.new"
  chmod +x "$parts/bin/$program.new"
  mv "$parts/bin/$program.new" "$parts/bin/$program"
}

azurite() {
  [ -x "$parts/bin/azurite-blob" ] && return
  echo "fetching azurite" >&2
  command -v npm >/dev/null || die "Node.js and npm are needed for Azurite"
  npm install --silent --no-audit --no-fund --prefix "$parts/azurite" azurite@3.35.0 >&2 || die "cannot install azurite"
  ln -sf "$(node -p process.execPath)" "$parts/bin/node"
  ln -sf "$parts/azurite/node_modules/.bin/azurite-blob" "$parts/bin/azurite-blob"
}

mkdir -p "$parts/bin"
for version in 0.12.31 0.13.7 1.3.9 1.5.7 1.9.8 1.15.5; do
  executable "terraform-$version" terraform "terraform=$version" "$(hashicorp_url terraform "$version")"
done
executable tofu-1.11.5 tofu opentofu=1.11.5 \
  "https://github.com/opentofu/opentofu/releases/download/v1.11.5/tofu_1.11.5_${os}_$arch.zip"
executable bin terragrunt terragrunt=1.0.6 \
  "https://github.com/gruntwork-io/terragrunt/releases/download/v1.0.6/terragrunt_${os}_$arch"
provider null 3.2.4
provider null 3.3.0
provider random 3.8.1
provider random 3.9.0
provider local 2.9.0
tools zsh zsh
tools fish fish
tools age age age-keygen
tools zstd zstd
tools make make
tools postgresql initdb postgres
python_tool moto_server 'moto[s3,dynamodb]==5.2.7' flask flask-cors
python_tool az azure-cli==2.91.0
azurite

for extra in "$@"; do
  case $extra in
    aws) provider aws 6.46.0 ;;
    mise) tools mise mise ;;
    *) die "unknown part: $extra" ;;
  esac
done
echo "$parts"
