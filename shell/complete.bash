# shellcheck shell=bash
if [ -n "${BASH_VERSION-}" ]; then
  complete -C @COMMAND@ @NAME@
fi
