#!/usr/bin/env bash
# Kills applies at seeded moments, on local Terraform, local OpenTofu and the http backend: the shim, Terraform,
# the whole group, or the shim and then the group. A third of the applies write to a reader that has stalled.
# Checks that no state is lost, that every file that was really made is in the state or listed by `tfshim recover`,
# and that nothing is listed that never began. Then `tfshim recover --adopt --yes` and one apply must give a clean
# plan, with nothing made twice that could be adopted. The first fault ends the run.
# TFSHIM_STRESS_KILLS sets how many kills there are in all.
export TFSHIM_STRESS_KILLS=${TFSHIM_STRESS_KILLS:-1000}
exec "$(dirname "$0")/run.sh" --test it --no-capture stress::kills_lose_nothing
