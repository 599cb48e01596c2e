# shellcheck shell=bash
_tfshim_with_snapshots() {
  local id
  COMPREPLY=()
  while IFS= read -r id; do
    COMPREPLY+=("$id")
  done < <(command tfshim completions bash --snapshots-for "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
  [ ${#COMPREPLY[@]} -gt 0 ] || _tfshim "$@"
}
complete -F _tfshim_with_snapshots -o bashdefault -o default tfshim
