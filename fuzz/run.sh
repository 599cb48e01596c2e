#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer for SECONDS (default 300). Needs a C++ compiler.
# The corpus and any findings are kept in target/fuzz.
set -euo pipefail

# Cargo calls this script again as the compiler's wrapper, for this package alone.
if [ -n "${TFSHIM_FUZZ_WRAPPER:-}" ]; then
  case " $* " in *" --crate-name tfshim "* | *" --crate-name fuzz "*)
    set -- "$@" -Cdebug-assertions -Coverflow-checks -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
      -Cllvm-args=-sanitizer-coverage-{inline-8bit-counters,pc-table,trace-compares}
    ;;
  esac
  exec "$@"
fi

cd "$(dirname "$0")/.."
TFSHIM_FUZZ_WRAPPER=1 RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/run.sh cargo build --locked --features fuzz --example fuzz \
  --config 'profile.dev.package.tfshim.opt-level=2'
mkdir -p target/fuzz/{corpus,tmp}
TMPDIR=$PWD/target/fuzz/tmp exec target/debug/examples/fuzz target/fuzz/corpus fuzz/seeds -artifact_prefix=target/fuzz/ \
  -max_total_time="${1:-300}" -timeout=10 -max_len=4096 -print_final_stats=1
