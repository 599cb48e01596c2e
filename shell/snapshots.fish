function __tfshim_snapshots
    command tfshim completions fish --snapshots-for (commandline --current-process --cut-at-cursor | string collect) 2>/dev/null
end
complete --command tfshim --condition '__fish_seen_subcommand_from backup' --no-files --keep-order --arguments '(__tfshim_snapshots)'
