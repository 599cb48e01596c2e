//! Reads a command line the way Terraform does. The arguments themselves are never changed.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::process::ExitStatus;

pub use super::subcommand::Kind;
use super::{Flavor, Subcommand};
use crate::env::Env;

/// Flags that take the next word as their value when written without `=`.
const VALUE_FLAGS: &[&str] = &[
    "backend-config",
    "backup",
    "backup-out",
    "config",
    "exclude",
    "exclude-file",
    "from-module",
    "fs-mirror",
    "generate-config-out",
    "invoke",
    "json-into",
    "lock-timeout",
    "lockfile",
    "net-mirror",
    "out",
    "parallelism",
    "platform",
    "plugin-dir",
    "provider",
    "replace",
    "state",
    "state-out",
    "target",
    "target-file",
    "test-directory",
    "var",
    "var-file",
    "deprecation",
    "module",
    "module-depth",
    "oci-mirror",
    "policies",
    "source-provider-lock-file",
    "destination-provider-lock-file",
    "state-provider-lock-file",
];

/// The words that may follow a command group; anything else there is the user's own text.
const SUBCOMMANDS: &[&str] = &[
    "functions",
    "lock",
    "mirror",
    "schema",
    "list",
    "ls",
    "show",
    "pull",
    "push",
    "identities",
    "mv",
    "move",
    "rm",
    "remove",
    "replace-provider",
    "migrate",
    "new",
    "delete",
    "select",
];

#[derive(Clone, Debug)]
pub struct Call {
    /// Exactly as given.
    pub args: Vec<OsString>,
    pub chdir: Option<PathBuf>,
    /// `help` and `version` when a flag asks for those.
    pub command: Subcommand,
    /// Names without dashes, in order, with those from `TF_CLI_ARGS*`.
    pub flags: Vec<(String, Option<OsString>)>,
    pub positionals: Vec<OsString>,
    /// `-install-autocomplete` is `Some(true)`, `-uninstall-autocomplete` is `Some(false)`.
    pub autocomplete: Option<bool>,
}

impl Call {
    pub fn parse(args: Vec<OsString>, env: &Env) -> Self {
        Self::parse_for(Flavor::Terraform, args, env)
    }

    /// OpenTofu 1.13 accepts more spellings. Its earlier releases reject those, so the version does not matter.
    pub fn parse_for(flavor: Flavor, args: Vec<OsString>, env: &Env) -> Self {
        let mut words = args.clone();
        let chdir = match flavor {
            Flavor::Terraform => take_chdir(&mut words),
            Flavor::Tofu => take_tofu_chdir(&mut words),
        };
        // Terraform names the second variable after the command as typed, before either is added.
        let typed = command_words(&words).map(|range| join(&words[range])).unwrap_or_default();
        let scoped = format!("TF_CLI_ARGS_{}", typed.replace([' ', '-'], "_"));
        for variable in ["TF_CLI_ARGS", &scoped] {
            let extra = env.get(variable).and_then(split_variable);
            let at = if typed.is_empty() { 0 } else { command_words(&words).map_or(0, |range| range.end) };
            words.splice(at..at, extra.into_iter().flatten());
        }

        let range = command_words(&words).unwrap_or(words.len()..words.len());
        let options = words.split(|word| word == "--").next().unwrap_or_default();
        let has = |words: &[OsString], names: &[&str]| words.iter().any(|word| names.iter().any(|name| word == name));
        let command = if has(&words, &["-v", "-version", "--version"]) {
            "version".to_owned()
        } else if has(options, &["-h", "-help", "--help"]) {
            "help".to_owned()
        } else {
            canonical(&join(&words[range.clone()]))
        };
        let installs = has(options, &["-install-autocomplete", "--install-autocomplete"]);
        let uninstalls = has(options, &["-uninstall-autocomplete", "--uninstall-autocomplete"]);
        let (flags, positionals) = parse_flags(&words[range.end..], flavor);
        let autocomplete = (installs || uninstalls).then_some(installs);
        Self { args, chdir, command: Subcommand::named(&command), flags, positionals, autocomplete }
    }

    pub fn kind(&self) -> Kind {
        match &self.command {
            Subcommand::StateRm | Subcommand::StateMv if self.is_on("dry-run") => Kind::Plan,
            Subcommand::WorkspaceSelect if self.is_on("or-create") => Kind::WritesState,
            command => command.kind(),
        }
    }

    /// The command's name where it is safe to record: an unknown word could be a pasted secret.
    pub fn name(&self) -> &str {
        match self.kind() {
            Kind::Unknown => "unknown",
            _ if self.destroys() => "destroy",
            _ => self.command.words(),
        }
    }

    pub fn applies(&self) -> bool {
        self.command == Subcommand::Apply || self.command == Subcommand::Destroy
    }

    pub fn destroys(&self) -> bool {
        self.command == Subcommand::Destroy || (self.command == Subcommand::Apply && self.is_on("destroy"))
    }

    pub fn only_refreshes(&self) -> bool {
        self.command == Subcommand::Refresh || (self.command == Subcommand::Apply && self.is_on("refresh-only"))
    }

    pub fn asks_for_approval(&self) -> bool {
        let is_unattended = self.is_on("auto-approve") || self.is_on("json") || self.switch("input") == Some(false);
        self.applies() && self.positionals.is_empty() && !is_unattended
    }

    pub fn is_targeted(&self) -> bool {
        ["target", "target-file", "exclude", "exclude-file", "invoke"].iter().any(|flag| self.value(flag).is_some())
    }

    pub fn succeeded(&self, status: ExitStatus) -> bool {
        status.success() || (status.code() == Some(2) && self.is_on("detailed-exitcode"))
    }

    pub fn takes_lock(&self) -> bool {
        self.switch("lock") != Some(false)
    }

    pub fn waits_for_lock(&self) -> bool {
        let is_positive = |duration: &OsStr| duration.as_bytes().iter().any(|byte| (b'1'..=b'9').contains(byte));
        self.value("lock-timeout").is_some_and(is_positive)
    }

    /// Every value of a repeatable flag.
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a OsStr> {
        self.flags.iter().filter(move |(flag, _)| flag == name).filter_map(|(_, value)| value.as_deref())
    }

    /// The last value wins; an empty one unsets the flag.
    pub fn value<'a>(&'a self, name: &'a str) -> Option<&'a OsStr> {
        self.values(name).last().filter(|value| !value.is_empty())
    }

    /// A boolean flag in Go's spellings; `None` if it is absent or invalid.
    pub fn switch(&self, name: &str) -> Option<bool> {
        let (_, value) = self.flags.iter().rfind(|(flag, _)| flag == name)?;
        value.as_deref().map_or(Some(true), parse_switch)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.switch(name) == Some(true)
    }
}

/// Go's spellings.
pub fn parse_switch(value: &OsStr) -> Option<bool> {
    match value.to_str()? {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

/// Whether a variable adds arguments to Terraform's command line.
pub fn is_args_variable(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b"TF_CLI_ARGS")
}

/// The value of each `-var-file` among these options, with the index of the word that holds it.
pub fn var_files(words: &[OsString]) -> Vec<(usize, &OsStr)> {
    let value = |(at, word): (usize, &'_ OsString)| {
        let flag = word.as_bytes().strip_prefix(b"-")?;
        match flag.strip_prefix(b"-").unwrap_or(flag).strip_prefix(b"var-file")? {
            [] => Some((at + 1, 0)),
            [b'=', value @ ..] => Some((at, word.len() - value.len())),
            _ => None,
        }
    };
    let found = words.iter().enumerate().filter_map(value);
    found.filter_map(|(at, start)| Some((at, OsStr::from_bytes(&words.get(at)?.as_bytes()[start..])))).collect()
}

fn is_dashed(word: &OsStr) -> bool {
    word.as_bytes().starts_with(b"-")
}

fn take_chdir(words: &mut Vec<OsString>) -> Option<PathBuf> {
    let mut leading = words.iter().take_while(|word| is_dashed(word)).enumerate();
    let (at, dir) = leading.find_map(|(at, word)| Some((at, word.as_bytes().strip_prefix(b"-chdir=")?)))?;
    let dir = PathBuf::from(OsStr::from_bytes(dir));
    words.remove(at);
    Some(dir)
}

/// Like any other flag: one or two dashes, with or without `=`, and the last wins.
fn take_tofu_chdir(words: &mut Vec<OsString>) -> Option<PathBuf> {
    let (mut dir, mut at) = (None, 0);
    while let Some((name, value)) = words.get(at).and_then(|word| split_flag(word)) {
        if name != "chdir" {
            at += 1;
            continue;
        }
        words.remove(at);
        dir = value.or_else(|| (at < words.len()).then(|| words.remove(at)));
    }
    dir.filter(|dir| !dir.is_empty()).map(PathBuf::from)
}

/// Where the one or two words of the command are.
fn command_words(words: &[OsString]) -> Option<std::ops::Range<usize>> {
    let mut options = words.iter().take_while(|word| *word != "--");
    let start = options.position(|word| !word.is_empty() && !is_dashed(word))?;
    let is_group = ["state", "workspace", "env", "providers", "metadata"].iter().any(|group| words[start] == *group);
    let is_nested = is_group && words.get(start + 1).is_some_and(|word| SUBCOMMANDS.iter().any(|sub| word == sub));
    Some(start..start + 1 + usize::from(is_nested))
}

/// As a shell does, but Terraform also keeps `$(a b)` and the like in one word, without running it. So the spaces
/// and quotes in there are escaped first.
fn split_variable(text: &OsStr) -> Option<Vec<OsString>> {
    let (mut escaped, mut closer) = (Vec::new(), None);
    let mut bytes = text.as_bytes().iter().copied();
    while let Some(byte) = bytes.next() {
        match (closer, byte) {
            (Some(awaited), _) if awaited == byte => closer = None,
            (None, b'\'' | b'"' | b'`') => closer = Some(byte),
            (None, b'(') => closer = Some(b')'),
            (Some(b')' | b'`'), b' ' | b'\t' | b'\n' | b'\'' | b'"') => escaped.push(b'\\'),
            _ => {}
        }
        escaped.push(byte);
        if byte == b'\\' && closer != Some(b'\'') {
            escaped.extend(bytes.next());
        }
    }
    Some(shlex::bytes::split(&escaped)?.into_iter().map(OsString::from_vec).collect())
}

fn join(words: &[OsString]) -> String {
    words.join(OsStr::new(" ")).to_string_lossy().into_owned()
}

fn canonical(command: &str) -> String {
    match command {
        "env" => "workspace".to_owned(),
        "state move" => "state mv".to_owned(),
        "state remove" => "state rm".to_owned(),
        _ => match command.strip_prefix("env ") {
            Some(rest) => format!("workspace {rest}"),
            None => command.to_owned(),
        },
    }
}

type Flags = Vec<(String, Option<OsString>)>;

/// For Terraform, which uses Go's `flag` package, nothing is a flag after the first positional.
fn parse_flags(words: &[OsString], flavor: Flavor) -> (Flags, Vec<OsString>) {
    // Terraform takes these out first, wherever they stand.
    let (early, words): (Vec<&OsString>, Vec<&OsString>) =
        words.iter().partition(|word| *word == "-no-color" || *word == "-compact-warnings");
    let mut flags: Flags = early.iter().filter_map(|word| split_flag(word)).collect();
    let mut positionals = Vec::new();
    let mut words = words.into_iter().cloned();
    while let Some(word) = words.next() {
        match split_flag(&word) {
            Some((name, None)) if VALUE_FLAGS.contains(&name.as_str()) => flags.push((name, words.next())),
            Some(flag) => flags.push(flag),
            None if word == "--" => break,
            None => {
                positionals.push(word);
                if flavor == Flavor::Terraform {
                    break;
                }
            }
        }
    }
    positionals.extend(words);
    (flags, positionals)
}

/// A flag's name without its one or two dashes, and what follows `=`.
fn split_flag(word: &OsStr) -> Option<(String, Option<OsString>)> {
    let flag = word.as_bytes().strip_prefix(b"-")?;
    let flag = flag.strip_prefix(b"-").unwrap_or(flag);
    let mut parts = flag.splitn(2, |byte| *byte == b'=');
    let name = String::from_utf8_lossy(parts.next()?).into_owned();
    (!flag.is_empty()).then(|| (name, parts.next().map(|value| OsStr::from_bytes(value).to_owned())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(line: &str, vars: &[(&str, &str)]) -> Call {
        let args = shlex::split(line).unwrap().into_iter().map(OsString::from).collect();
        Call::parse(args, &Env::new("/", vars))
    }

    #[test]
    fn commands_are_classified() {
        for (line, command, kind) in [
            ("", "", Kind::PassThrough),
            ("-chdir=x '' plan", "plan", Kind::Plan),
            ("apply -var -v", "version", Kind::PassThrough),
            ("apply x --help", "help", Kind::PassThrough),
            ("state rm -- -help", "state rm", Kind::WritesState),
            ("env delete x", "workspace delete", Kind::WritesState),
            ("workspace select x", "workspace select", Kind::PassThrough),
            ("workspace select -or-create x", "workspace select", Kind::WritesState),
            ("providers lock", "providers lock", Kind::ProvidersLock),
            ("providers ./dir", "providers", Kind::PassThrough),
            ("frobnicate", "frobnicate", Kind::Unknown),
        ] {
            let call = call(line, &[]);
            assert_eq!((call.command.words(), call.kind()), (command, kind), "{line}");
        }
    }

    #[test]
    fn chdir_counts_only_before_the_command() {
        assert_eq!(call("'-chdir=a b' plan", &[]).chdir, Some("a b".into()));
        assert_eq!(call("plan -chdir=a", &[]).chdir, None);
        assert_eq!(call("--chdir=a plan", &[]).chdir, None);
        assert_eq!(call("plan", &[("TF_CLI_ARGS", "-chdir=a")]).chdir, None);
    }

    #[test]
    fn opentofu_takes_flags_anywhere_and_chdir_like_any_other() {
        let tofu = |line: &str| {
            let args = shlex::split(line).unwrap().into_iter().map(OsString::from).collect();
            Call::parse_for(Flavor::Tofu, args, &Env::new("/", &[("TF_CLI_ARGS_state_rm", "-lock=false")]))
        };
        for chdir in ["-chdir=plan", "-chdir plan", "--chdir plan", "--chdir=plan", "-chdir=x -chdir plan"] {
            let call = tofu(&format!("{chdir} state rm a.b -state other c.d -dry-run -- -e"));
            assert_eq!((call.chdir.clone(), call.kind()), (Some("plan".into()), Kind::Plan), "{chdir}");
            assert_eq!((call.value("state"), call.takes_lock()), (Some(OsStr::new("other")), false));
            assert_eq!(call.positionals, ["a.b", "c.d", "-e"]);
        }
        assert_eq!(tofu("plan -chdir a").chdir, None);
        assert_eq!(tofu("-chdir").chdir, None);
        assert_eq!(tofu("workspace select a -or-create").kind(), Kind::WritesState);
        assert_eq!(call("state rm a.b -state=other", &[]).value("state"), None);
    }

    #[test]
    fn the_value_of_a_newer_flag_is_not_taken_for_a_saved_plan() {
        assert!(call("apply -policies dir -auto-approve", &[]).positionals.is_empty());
        assert_eq!(call("providers lock -oci-mirror x -platform a_b", &[]).value("platform"), Some(OsStr::new("a_b")));
    }

    #[test]
    fn flags_follow_go() {
        let call = call("apply --lock=F -state a -var -destroy -state=b saved -no-color -auto-approve", &[]);
        assert_eq!(call.switch("lock"), Some(false));
        assert_eq!(call.value("state"), Some(OsStr::new("b")));
        assert!(call.is_on("no-color") && !call.destroys() && !call.is_on("auto-approve"));
        assert_eq!(call.positionals, ["saved", "-auto-approve"]);
    }

    #[test]
    fn variables_add_arguments_in_terraforms_order() {
        let vars = [("TF_CLI_ARGS", "-state='b c'"), ("TF_CLI_ARGS_state_rm", "-state=a"), ("TF_CLI_ARGS_apply", "-x")];
        assert_eq!(call("state rm -state=d x", &vars).values("state").collect::<Vec<_>>(), ["a", "b c", "d"]);
        assert!(!call("destroy", &vars).is_on("x"));
        assert_eq!(call("", &[("TF_CLI_ARGS", "plan -out=x")]).kind(), Kind::Plan);
    }

    #[test]
    fn a_command_substitution_in_a_variable_is_one_word() {
        for (text, value) in [
            ("-var n=$(date -u +%s)", "n=$(date -u +%s)"),
            ("-var n=`date +%s`", "n=`date +%s`"),
            ("-var n=$(id)", "n=$(id)"),
            ("-var 'n=$('", "n=$("),
            ("-var 'n=`'", "n=`"),
            (r#"-var "n=\"`""#, "n=\"`"),
            (r"-var n=\`", "n=`"),
            (r"-var 'n=\'", r"n=\"),
            ("-var n=$(a b)-$(c d)", "n=$(a b)-$(c d)"),
            ("-var n=`a b`-`c d`", "n=`a b`-`c d`"),
        ] {
            let call = call("apply -state=a", &[("TF_CLI_ARGS", &format!("{text} -destroy -target='f(`x`)'"))]);
            assert_eq!((call.value("var"), call.value("state")), (Some(OsStr::new(value)), Some(OsStr::new("a"))));
            assert!(call.destroys(), "{text}");
        }
    }
}
