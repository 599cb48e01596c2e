#!/usr/bin/env bash
# A few accidents and their cures, with a real Terraform. It needs Rust, and no cloud account.
# It builds and fetches into target/, works in a throwaway home, and fails if a step does not go as it says.
set -euo pipefail
cd "$(dirname "$0")/.."

terraform='terraform-1.15.5'
tofu='tofu-1.11.5'
provider_version=2.9.0
bold='' plain='' no_color=-no-color
if [ -t 1 ] && [ -z "${NO_COLOR:-}" ]; then
  bold=$'\033[1m' plain=$'\033[0m' no_color=''
fi

# Under /tmp whatever TMPDIR says: providers listen on sockets, whose paths must be short.
home=$(cd "$(mktemp -d /tmp/tfshim-tour.XXXXXX)" && pwd -P)
screen=$home/screen
background=
trap '[ -z "$background" ] || kill -KILL -- "-$background" 2>/dev/null; rm -rf "$home"' EXIT

die() {
  printf '\nexamples/tour.sh: %s\n' "$*" >&2
  exit 1
}

prepare() {
  local target=${CARGO_TARGET_DIR:-target} parts platform mirror
  command -v cargo >/dev/null || die "the tour builds tfshim, which needs Rust 1.94 or later and a C compiler"
  cargo build --locked --bin tfshim
  target=$(cd "$target" && pwd)
  parts=$(TFSHIM_TEST_PARTS=${TFSHIM_TEST_PARTS:-$target/tour} \
    tests/parts.sh "$terraform" "$tofu" "provider-local-$provider_version")

  path=$home/.local/share/tfshim/shims:$parts/$terraform:$parts/$tofu:/usr/bin:/bin
  cp -R examples/tour/{orders,shop,warehouse} "$home"
  cd "$home"
  sealed "$target/${CARGO_BUILD_TARGET:+$CARGO_BUILD_TARGET/}debug/tfshim" setup --no-modify-path >/dev/null
  platform=$(sealed "$parts/$terraform/terraform" version | sed -n 's/^on //p')
  mirror=$home/.terraform.d/plugins/registry.terraform.io/hashicorp/local/$provider_version/$platform
  mkdir -p "$mirror"
  cp "$parts/provider-local-$provider_version"/* "$mirror"
}

# With none of your variables, credentials or settings, and no way out to the network.
sealed() {
  env -i HOME="$home" TMPDIR="$home" PATH="$path" NO_COLOR="$no_color" CHECKPOINT_DISABLE=1 \
    TF_CLI_ARGS_plan="$no_color" TF_CLI_ARGS_apply="$no_color" \
    HTTP_PROXY=http://127.0.0.1:9 HTTPS_PROXY=http://127.0.0.1:9 "$@"
}

chapter() { # TITLE
  if [ -t 0 ] && [ -t 1 ]; then
    printf '\nPress Enter to go on. '
    read -r
  fi
  printf '\n%s== %s%s\n' "$bold" "$1" "$plain"
}

say() { # LINE...
  echo
  printf '# %s\n' "$@"
}

prompt() { # COMMAND
  printf '\n%s$ %s%s\n' "$bold" "$1" "$plain"
  : >"$screen"
}

wait_for() { # TEXT
  for _ in $(seq 600); do
    grep -qsF -- "$1" "$screen" && return
    sleep 0.1
  done
  die "that did not show: $1"
}

# Shows a command and its output, and checks its exit status.
run() { # COMMAND [STATUS]
  local status=0
  prompt "$1"
  sealed bash -c "$1" </dev/null 2>&1 | tee "$screen" || status=$?
  [ "$status" = "${2:-0}" ] || die "that exited with $status, and the tour expected ${2:-0}"
}

# The same, for an apply that is answered with "no".
decline() { # COMMAND
  prompt "$1"
  { wait_for 'Enter a value:' && sleep 0.2 && echo no >&3 && echo no; } | sealed bash -c "$1" 2>&1 | tee "$screen" || true
  shows 'Apply cancelled'
} 3>&1

# Kills an apply and everything in it, as a cancelled CI job or a flat battery would.
kill_at() { # TEXT COMMAND
  prompt "$2"
  set -m
  sealed bash -c "$2" </dev/null >"$screen" 2>&1 &
  background=$!
  set +m
  disown
  wait_for "$1"
  kill -KILL -- "-$background"
  background=
  cat "$screen"
  echo "${bold}Killed$plain"
  # The system needs a moment to take the processes down.
  sleep 1
}

shows() { # TEXT...
  local text
  for text in "$@"; do
    grep -qF -- "$text" "$screen" || die "that did not show: $text"
  done
}

is_silent() {
  ! grep -qF 'tfshim:' "$screen" || die "tfshim should have had nothing to say"
}

prepare
say "In this throwaway home, terraform and tofu are tfshim. Two local files stand in for a table and a database."
cd "$home/shop"
sealed terraform init >"$screen" 2>&1 || die "$(cat "$screen")"

chapter "An ordinary day"
say "Once on each machine, tfshim says where it keeps its backups. After that, when all is well, you see only Terraform."
run 'terraform apply -auto-approve | tail -n 1'
shows '2 added' 'keeping encrypted copies'
run 'terraform apply -auto-approve | tail -n 1'
is_silent

chapter "Somebody deletes a table"
run 'rm cloud/orders'
say "Terraform says only that it will be created. Look just above the question."
decline 'terraform apply'
shows 'tfshim: warning' 'no longer exists'
say "You said no, so there is time to bring the table back with its data."
run 'printf orders >cloud/orders'

chapter "A rename would destroy the database"
run "sed -i.old 's/\"db\"/\"main\"/' main.tf"
decline 'terraform apply'
shows 'moved {' 'from = local_file.db'
say "Paste that block, and nothing is destroyed."
sed -n '/moved {/,/}/p' "$screen" >moved.tf
run 'terraform apply -auto-approve | tail -n 1'
shows '0 added, 0 changed, 0 destroyed'

chapter "The wrong resource leaves the state"
run 'terraform state rm local_file.main'
say "tfshim took a snapshot before that, as it does before every change."
run 'tfshim log'
run 'tfshim backup diff previous'
shows local_file.main
run 'tfshim backup restore previous --yes'
run 'terraform plan -detailed-exitcode'
is_silent

chapter "A script would replace the database"
cd "$home/orders"
run 'terraform apply -auto-approve | tail -n 1'
run "sed -i.old 's/\"orders\"/\"sales\"/' main.tf"
say "Nobody is asked under -auto-approve, and a database with another name starts empty."
run 'terraform apply -auto-approve' 1
shows 'terraform_data.orders_db' 'Nothing was changed' 'TFSHIM_ACCEPT='
code=$(sed -n 's/.*TFSHIM_ACCEPT=//p' "$screen")
say "If you do mean it, the code lets this one loss through."
run "TFSHIM_ACCEPT=$code terraform apply -auto-approve | tail -n 1"
shows '1 added, 0 changed, 1 destroyed'

chapter "An apply is killed"
cd "$home/warehouse"
say "Terraform saves remote state at most every 20 seconds, and a kill loses what it created since." \
  "OpenTofu does the same with local state, so it can show this without a server."
kill_at 'Executing:' 'tofu apply -auto-approve'
say "The network exists, and the state has never heard of it. tfshim wrote it down."
run 'tfshim recover' 3
shows terraform_data.network terraform_data.cluster
run 'tfshim recover --adopt --yes'
shows 'Adopted 1 resource'
say "The next apply goes on from there, where it would have created a second network."
run 'tofu apply -auto-approve -var seconds=0 | tail -n 1'
shows '1 added'

say "That is the tour. Its home is deleted now. To install tfshim, run ./install.sh"
