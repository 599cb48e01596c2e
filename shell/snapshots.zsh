_tfshim_with_snapshots() {
  local -a ids
  ids=(${(f)"$(command tfshim completions zsh --snapshots-for "${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"})
  if (( $#ids )); then compadd -V snapshots -a ids; else _tfshim "$@"; fi
}
compdef _tfshim_with_snapshots tfshim
# A file in fpath is first run for a completion that is already under way.
if [ "$funcstack[1]" = "_tfshim" ]; then _tfshim_with_snapshots "$@"; fi
