//! Terraform's commands, and what each needs from the shim.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subcommand {
    Init,
    ProvidersLock,
    Plan,
    Apply,
    Destroy,
    Refresh,
    Import,
    Taint,
    Untaint,
    StateMv,
    StateRm,
    StatePush,
    StateReplaceProvider,
    WorkspaceNew,
    WorkspaceDelete,
    WorkspaceSelect,
    Console,
    /// A known command that neither locks nor writes a state.
    Harmless(&'static str),
    /// The words as typed. They could be a pasted secret, so they are never recorded.
    Unknown(String),
}

/// What a command needs from the shim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    PassThrough,
    Init,
    ProvidersLock,
    /// Takes the state lock and writes nothing.
    Plan,
    WritesState,
    /// Perhaps a command of a later release: it gets a backup and nothing else.
    Unknown,
}

const NAMES: [(Subcommand, &str); 17] = [
    (Subcommand::Init, "init"),
    (Subcommand::ProvidersLock, "providers lock"),
    (Subcommand::Plan, "plan"),
    (Subcommand::Apply, "apply"),
    (Subcommand::Destroy, "destroy"),
    (Subcommand::Refresh, "refresh"),
    (Subcommand::Import, "import"),
    (Subcommand::Taint, "taint"),
    (Subcommand::Untaint, "untaint"),
    (Subcommand::StateMv, "state mv"),
    (Subcommand::StateRm, "state rm"),
    (Subcommand::StatePush, "state push"),
    (Subcommand::StateReplaceProvider, "state replace-provider"),
    (Subcommand::WorkspaceNew, "workspace new"),
    (Subcommand::WorkspaceDelete, "workspace delete"),
    (Subcommand::WorkspaceSelect, "workspace select"),
    (Subcommand::Console, "console"),
];

const HARMLESS: &[&str] = &[
    "",
    "version",
    "help",
    "fmt",
    "validate",
    "output",
    "show",
    "get",
    "graph",
    "login",
    "logout",
    "force-unlock",
    "test",
    "query",
    "modules",
    "stacks",
    "rpcapi",
    "metadata",
    "metadata functions",
    "providers",
    "providers mirror",
    "providers schema",
    "state",
    "state list",
    "state ls",
    "state show",
    "state pull",
    "state identities",
    "workspace",
    "workspace list",
    "workspace show",
    "0.12upgrade",
    "0.13upgrade",
];

impl Subcommand {
    /// From words such as `state rm`, with aliases resolved.
    pub fn named(words: &str) -> Self {
        if let Some((command, _)) = NAMES.into_iter().find(|(_, name)| *name == words) {
            return command;
        }
        match HARMLESS.iter().find(|name| **name == words) {
            Some(name) => Self::Harmless(name),
            None => Self::Unknown(words.to_owned()),
        }
    }

    pub fn words(&self) -> &str {
        match self {
            Self::Harmless(name) => name,
            Self::Unknown(words) => words,
            _ => NAMES.iter().find(|(command, _)| command == self).map_or("", |(_, name)| name),
        }
    }

    /// Without regard to flags.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Init => Kind::Init,
            Self::ProvidersLock => Kind::ProvidersLock,
            Self::Plan => Kind::Plan,
            Self::Harmless(_) | Self::Console | Self::WorkspaceSelect => Kind::PassThrough,
            Self::Unknown(_) => Kind::Unknown,
            _ => Kind::WritesState,
        }
    }

    /// Whether its argument names the workspace that it acts on.
    pub fn is_about_a_workspace(&self) -> bool {
        matches!(self, Self::WorkspaceNew | Self::WorkspaceDelete | Self::WorkspaceSelect)
    }

    /// The `state` commands that write, and later releases' additions to them.
    pub fn edits_state(&self) -> bool {
        match self {
            Self::StateMv | Self::StateRm | Self::StatePush | Self::StateReplaceProvider => true,
            Self::Unknown(words) => words.starts_with("state "),
            _ => false,
        }
    }
}
