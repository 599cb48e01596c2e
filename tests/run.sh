#!/usr/bin/env bash
# Runs the tests. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."
# Each test fetches what it lacks. Before a whole run, fetch it all, so that no test waits for another's download.
if [ $# = 0 ]; then
  tests/parts.sh >/dev/null
fi
exec cargo test --locked "$@"
