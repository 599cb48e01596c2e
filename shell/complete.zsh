if [[ -o interactive ]]; then
  (( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }
  _tfshim_@NAME@() {
    compadd -- ${(f)"$(COMP_LINE="${words[1,CURRENT-1]} $PREFIX" @PROGRAM@ 2>/dev/null)"}
  }
  compdef _tfshim_@NAME@ @NAME@
fi
