#!/usr/bin/env bash
# Runs the tests, each in its own process and with a time limit. Arguments go to `cargo nextest run`.
set -euo pipefail
cd "$(dirname "$0")/.."
if ! command -v cargo-nextest >/dev/null; then
  nextest=$(tests/parts.sh cargo-nextest)/bin/cargo-nextest
fi
# Each test fetches what it lacks. Before a whole run, fetch it all during the build, so that no download
# counts against a test's time limit.
if [ $# = 0 ]; then
  tests/parts.sh >/dev/null &
  cargo test --locked --no-run
  wait $!
fi
# Most tests spend part of their time waiting for a server or a child process, so two share each core.
export NEXTEST_TEST_THREADS=${NEXTEST_TEST_THREADS:-$(($(getconf _NPROCESSORS_ONLN) * 2))}
if [ -n "${TFSHIM_STRESS_KILLS:-}" ]; then
  export NEXTEST_PROFILE=stress
fi
exec "${nextest:-cargo-nextest}" nextest run --locked "$@"
