function __tfshim_complete_@NAME@
    COMP_LINE=(commandline --current-process --cut-at-cursor | string collect) @PROGRAM@ 2>/dev/null
end
complete --erase --command @NAME@
complete --command @NAME@ --no-files --arguments '(__tfshim_complete_@NAME@)'
