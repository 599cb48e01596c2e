#!/usr/bin/env bash
# Fetches the real programs that the tests need, then runs the tests. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."
TFSHIM_TEST_PARTS=$(tests/parts.sh)
export TFSHIM_TEST_PARTS
exec cargo test --locked "$@"
