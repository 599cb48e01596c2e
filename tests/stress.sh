#!/usr/bin/env bash
# Kills the shim and Terraform at 200 seeded moments, and checks that no state is lost.
exec "$(dirname "$0")/run.sh" --test it -- --ignored --nocapture two_hundred_kills
