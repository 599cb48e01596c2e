#!/usr/bin/env bash
# Prints every published figure. Arguments pick groups, which benches/suite/main.rs lists.
# TFSHIM_BENCH_TFENV may name a checkout of tfenv to compare with, and TFSHIM_BENCH_RELEASED a tfshim of format 2.
set -euo pipefail
cd "$(dirname "$0")/.."
# The benchmarks fetch what else they lack. They compare with mise only if it is there.
tests/parts.sh mise >/dev/null
exec cargo bench --locked --bench suite -- "$@"
