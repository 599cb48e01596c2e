#!/usr/bin/env bash
# Fetches real programs, once, and prints the directory that holds them.
#
#   tests/parts.sh            everything that the tests run
#   tests/parts.sh PART...    only these
#
#   PART               lands in
#   terraform-V        terraform-V/terraform
#   tofu-V             tofu-V/tofu
#   provider-NAME-V    provider-NAME-V/terraform-provider-NAME_vV
#   PROGRAM            bin/PROGRAM
#   env-rust           env-rust/bin: the oldest supported Rust, with every released target
#   env-glibc          env-glibc/ARCH-conda-linux-gnu/sysroot: the oldest supported glibc
#
# A part appears under its name only when it is whole.
set -euo pipefail

parts=${TFSHIM_TEST_PARTS:-${XDG_CACHE_HOME:-$HOME/.cache}/tfshim-tests}
conda=$(command -v micromamba || command -v mamba || command -v conda || true)
os=$(uname -s | tr '[:upper:]' '[:lower:]')
case $(uname -m) in
  x86_64) arch=amd64 ;;
  *) arch=arm64 ;;
esac

for_the_tests=(
  terraform-{0.12.31,0.13.7,1.3.9,1.5.7,1.9.8,1.15.5} tofu-1.11.5 terragrunt mise pre-commit
  provider-null-{3.2.4,3.3.0} provider-random-{3.8.1,3.9.0} provider-local-2.9.0 provider-tls-4.1.0
  zsh fish age age-keygen zstd make initdb postgres consul moto_server
)
if [ "$os" = linux ]; then
  for_the_tests+=(az node azurite-blob etcd kube-apiserver dbus-daemon dbus-send gnome-keyring-daemon secret-tool)
fi

die() {
  echo "tests/parts.sh: $*" >&2
  exit 1
}

# Tests ask for parts side by side. The lock goes with the descriptor, so a killed run frees it.
lock() {
  exec 9>"$parts/.lock"
  if command -v flock >/dev/null; then
    flock 9
  else
    perl -e 'open(my $lock, ">&=", 9) or die $!; flock($lock, 2) or die $!'
  fi
}

download() { # URL FILE
  command -v curl >/dev/null || die "downloading needs curl; install it, and run this again"
  curl -fsSL --retry 3 -o "$2" "$1" || die "cannot download $1"
}

# A private micromamba, for a machine that has no conda client.
own_micromamba() {
  local platform
  case $os-$arch in
    linux-amd64) platform=linux-64 ;;
    linux-arm64) platform=linux-aarch64 ;;
    darwin-amd64) platform=osx-64 ;;
    darwin-arm64) platform=osx-arm64 ;;
    *) die "the tests run on Linux and macOS only" ;;
  esac
  if [ ! -x "$parts/micromamba" ]; then
    download "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform" "$stage/micromamba"
    chmod +x "$stage/micromamba"
    mv "$stage/micromamba" "$parts/micromamba"
  fi
  "$parts/micromamba" "$@"
}

conda_create() { # PREFIX ARGS...
  local prefix=$1 home=$parts/conda-home settings
  shift
  # A home of its own, or the client would list every part among the user's environments.
  mkdir -p "$home"
  for settings in .condarc .mambarc .netrc; do
    [ ! -f "$HOME/$settings" ] || ln -sf "$HOME/$settings" "$home/$settings"
  done
  HOME=$home MAMBA_ROOT_PREFIX=$home/root CONDA_PKGS_DIRS=$home/packages \
    "${conda:-own_micromamba}" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" ||
    die "cannot install $* from conda-forge"
  # Only the index is worth keeping: the downloads would take gigabytes.
  find "$home/packages" -mindepth 1 -maxdepth 1 ! -name cache -exec rm -rf {} +
}

# An environment cannot be moved once made, so a marker says that it is whole.
conda_env() { # NAME PACKAGE...
  local prefix=$parts/env-$1
  shift
  if [ ! -e "$prefix/.complete" ]; then
    rm -rf "$prefix"
    conda_create "$prefix" "$@"
    touch "$prefix/.complete"
  fi
}

# A program that needs its own libraries.
conda_tool() { # PROGRAM PACKAGE
  local name=${2%%=*}
  conda_env "$name" "$2"
  [ -x "$parts/env-$name/bin/$1" ] || die "$2 holds no $1"
  ln -sf "$parts/env-$name/bin/$1" "$parts/bin/$1"
}

# One self-contained executable. Only for x86-64 Linux does conda-forge have every version.
executable() { # PATH CONDA_SPEC MAKERS_URL
  local path=$parts/$1 name=${1##*/} spec=$2 url=$3 found
  if [ -n "$conda" ] && [ "$os-$arch" = linux-amd64 ]; then
    conda_create "$stage/env" --no-deps "$spec"
  else
    download "$url" "$stage/download"
    case $url in
      *.zip) unzip -q "$stage/download" -d "$stage/env" || die "cannot unpack $url; is unzip installed?" ;;
      *) mkdir "$stage/env" && install -m 755 "$stage/download" "$stage/env/$name" ;;
    esac
  fi
  found=$(find "$stage/env" -type f \( -name "$name" -o -name "${name}_x*" \) -perm -100 | head -n 1)
  [ -n "$found" ] || die "$spec holds no $name"
  mkdir -p "${path%/*}"
  cp "$found" "$stage/$name"
  mv "$stage/$name" "$path"
}

hashicorp() { # PATH PRODUCT VERSION
  local build=$arch
  # These are older than Apple silicon, and run through Rosetta.
  case $os-$2-$3 in darwin-terraform-0.* | darwin-consul-1.7.*) build=amd64 ;; esac
  executable "$1" "$2=$3" "https://releases.hashicorp.com/$2/$3/$2_$3_${os}_$build.zip"
}

python_tool() { # PROGRAM REQUIREMENT...
  local program=$1 venv=$parts/venv-$1 python=python3
  shift
  if ! python3 -c 'import ensurepip, sys; sys.exit(not (3, 10) <= sys.version_info < (3, 14))' 2>/dev/null; then
    conda_env python python=3.12
    python=$parts/env-python/bin/python3
  fi
  rm -rf "$venv"
  "$python" -m venv "$venv"
  "$venv/bin/pip" install -q --no-compile "$@" || die "cannot install $*"
  # A launcher, because some of these scripts look for the interpreter beside their own path.
  printf '#!/bin/sh\nexec %q "$@"\n' "$venv/bin/$program" >"$stage/$program"
  chmod +x "$stage/$program"
  mv "$stage/$program" "$parts/bin/$program"
}

# The system's own, or else unpacked from its packages, with the libraries that it lacks. Nothing is installed.
debian_tool() { # PROGRAM PACKAGE
  local root=$parts/deb-$2 found packages deb
  if found=$(command -v "$1"); then
    ln -sf "$found" "$parts/bin/$1"
    return
  fi
  command -v apt-get >/dev/null || die "install $1 with your package manager, and run this again"
  # Lists of its own, so that it needs no root and works where they were never fetched.
  local apt=(apt-get -q -o "Dir::State::Lists=$stage/lists" -o "Dir::Cache=$stage/cache" -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$stage/lists/partial" "$stage/cache"
  "${apt[@]}" update || die "cannot read the lists of packages"
  mapfile -t packages < <("${apt[@]}" install -s --no-install-recommends "$2" | awk '$1 == "Inst" { print $2 }')
  (cd "$stage" && "${apt[@]}" download "${packages[@]}") || die "cannot download $2"
  rm -rf "$root"
  for deb in "$stage"/*.deb; do
    dpkg-deb -x "$deb" "$root"
  done
  found=$root/usr/lib/$(uname -m)-linux-gnu:$root/lib/$(uname -m)-linux-gnu
  printf '#!/bin/sh\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$found" "$root/usr/bin/$1" >"$stage/$1"
  chmod +x "$stage/$1"
  mv "$stage/$1" "$parts/bin/$1"
}

node_js() {
  if command -v npm >/dev/null; then
    ln -sf "$(node -p process.execPath)" "$parts/bin/node"
  else
    conda_tool node nodejs=22
  fi
}

azurite() {
  [ -e "$parts/bin/node" ] || node_js
  PATH=$parts/env-nodejs/bin:$PATH npm install --silent --no-audit --no-fund --prefix "$parts/azurite" azurite@3.35.0 ||
    die "cannot install azurite"
  ln -sf "$parts/azurite/node_modules/.bin/azurite-blob" "$parts/bin/azurite-blob"
}

path_of() { # PART
  local provider=${1#provider-}
  case $1 in
    terraform-* | tofu-*) echo "$1/${1%%-*}" ;;
    provider-*) echo "$1/terraform-provider-${provider%-*}_v${1##*-}" ;;
    env-*) echo "$1/.complete" ;;
    *) echo "bin/$1" ;;
  esac
}

fetch() { # PART PATH
  local part=$1 path=$2 version=${1##*-}
  case $part in
    terraform-*) hashicorp "$path" terraform "$version" ;;
    provider-*) hashicorp "$path" "terraform-${part%-*}" "$version" ;;
    tofu-*)
      executable "$path" "opentofu=$version" \
        "https://github.com/opentofu/opentofu/releases/download/v$version/tofu_${version}_${os}_$arch.zip"
      ;;
    terragrunt)
      executable "$path" terragrunt=1.0.6 \
        "https://github.com/gruntwork-io/terragrunt/releases/download/v1.0.6/terragrunt_${os}_$arch"
      ;;
    consul) hashicorp "$path" consul 1.7.3 ;;
    kube-apiserver) executable "$path" kubernetes-server=1.34.3 "https://dl.k8s.io/v1.34.3/bin/$os/$arch/kube-apiserver" ;;
    zsh | fish | age | zstd | make | etcd | mise | ruby | shellcheck | cargo-nextest) conda_tool "$part" "$part" ;;
    age-keygen) conda_tool "$part" age ;;
    initdb | postgres) conda_tool "$part" postgresql ;;
    moto_server) python_tool "$part" 'moto[s3,dynamodb]==5.2.7' flask flask-cors ;;
    az) python_tool "$part" azure-cli==2.91.0 ;;
    pre-commit) python_tool "$part" pre-commit==4.7.0 ;;
    dbus-daemon) debian_tool "$part" dbus-daemon ;;
    dbus-send) debian_tool "$part" dbus-bin ;;
    gnome-keyring-daemon) debian_tool "$part" gnome-keyring ;;
    secret-tool) debian_tool "$part" libsecret-tools ;;
    strace) debian_tool "$part" strace ;;
    node) node_js ;;
    azurite-blob) azurite ;;
    actionlint) conda_tool "$part" actionlint=1.7.12 ;;
    cargo-deny) conda_tool "$part" cargo-deny=0.19.0 ;;
    zig) conda_tool "$part" zig=0.15.2 ;;
    qemu-execve-aarch64) conda_tool "$part" "$part=10.2.2" ;;
    env-rust) conda_env rust rust{,-std-{aarch64-unknown-linux-gnu,aarch64-apple-darwin,x86_64-apple-darwin}}=1.94.0 ;;
    env-glibc) conda_env glibc sysroot_linux-{64,aarch64}=2.17 ;;
    *) die "there is no part named $part; add it to fetch() in this script" ;;
  esac
}

mkdir -p "$parts/bin"
parts=$(cd "$parts" && pwd)
stage=$parts/.stage
[ $# -gt 0 ] || set -- "${for_the_tests[@]}"
for part in "$@"; do
  path=$(path_of "$part")
  [ -e "$parts/$path" ] && continue
  (
    lock
    [ -e "$parts/$path" ] && exit
    echo "fetching $part"
    rm -rf "$stage"
    mkdir "$stage"
    fetch "$part" "$path"
    rm -rf "$stage"
  ) >&2
done
echo "$parts"
