#!/usr/bin/env bash
# Kills applies at seeded moments, on local Terraform, local OpenTofu and the http backend. Checks that no
# state is lost, and that every file that was really made is in the state or listed by `tfshim recover`.
# The one exception, which is counted and must be rare, is a file whose start the shim had not yet read.
# TFSHIM_STRESS_KILLS sets how many kills there are in all.
export TFSHIM_STRESS_KILLS=${TFSHIM_STRESS_KILLS:-1000}
exec "$(dirname "$0")/run.sh" --test it -- --nocapture stress::kills_lose_nothing
