#!/usr/bin/env bash
# Prints every published figure. Arguments pick groups: versions, providers, state.
# TFSHIM_BENCH_TFENV may name a checkout of tfenv to compare with.
set -euo pipefail
cd "$(dirname "$0")/.."
extras=()
case " ${*:-providers} " in *" providers "*) extras+=(aws) ;; esac
case " ${*:-versions} " in *" versions "*) if command -v micromamba mamba conda mise >/dev/null; then extras+=(mise); fi ;; esac
TFSHIM_TEST_PARTS=$(tests/parts.sh ${extras[@]+"${extras[@]}"})
export TFSHIM_TEST_PARTS
exec cargo bench --locked --bench suite -- "$@"
