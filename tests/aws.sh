#!/usr/bin/env bash
# Kills applies of the real aws provider on moto, and checks that `tfshim recover --adopt` brings back what they created.
# TFSHIM_AWS_KILLS sets how many kills there are; the default is 10. The provider is a download of over a gigabyte.
exec "$(dirname "$0")/run.sh" --profile stress --test it --run-ignored only --no-capture adopt::aws
