//! The shape of `--help`, the way on from a guessed command, and the manuals that are generated from the help.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, anyhow};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, Command, CommandFactory};

use super::{Cli, Status};
use crate::{fs, ui};

const GROUPS: [(&str, &[&str]); 4] = [
    ("Every day", &["status", "log", "guard", "rehearse"]),
    ("When something goes wrong", &["doctor", "recover", "backup", "lock"]),
    ("Versions and providers", &["which", "pin", "use", "install", "uninstall", "list", "list-remote", "providers"]),
    ("Set-up", &["config", "trust", "untrust", "setup", "env", "completions"]),
];

/// By the command that shows them.
const EXAMPLES: [(&str, &[(&str, &str)]); 8] = [
    (
        "",
        &[
            ("terraform apply", "as ever, now with the guard and backups"),
            ("tfshim status", "see what needs attention"),
            ("tfshim backup restore previous", "undo the last change to the state"),
            ("tfshim rehearse 1.15", "see what an upgrade would do"),
        ],
    ),
    ("log", &[("tfshim log -n 5", "the last five runs"), ("tfshim log module.db", "what touched this module")]),
    (
        "backup",
        &[
            ("tfshim backup diff", "what the last change did"),
            ("tfshim backup restore previous", "undo it"),
            ("tfshim backup restore latest", "put back a state that is gone"),
        ],
    ),
    ("backup diff", &[("tfshim backup diff --values", "the last change, with its values")]),
    (
        "rehearse",
        &[
            ("tfshim rehearse 1.15 -- -var-file=prod.tfvars", "a new Terraform"),
            ("tfshim rehearse --upgrade-providers", "new providers"),
        ],
    ),
    ("pin", &[("tfshim pin", "the version that runs here now"), ("tfshim pin 1.9", "the best match for 1.9")]),
    ("providers", &[("tfshim providers fix --recursive", "complete every lock file below here")]),
    (
        "config set",
        &[
            ("tfshim config set guard.mode strict", ""),
            ("tfshim config set providers.platforms linux_amd64,darwin_arm64", ""),
        ],
    ),
];

/// The command line, with help that shows each shared option only where it has an effect. Every command still
/// accepts them all, because scripts pass them.
pub fn command() -> Command {
    let mut root = Cli::command();
    root.build();
    let template = grouped(&root);
    tailor(root, "").help_template(template)
}

/// `path` is the command's words after `tfshim`.
fn tailor(command: Command, path: &str) -> Command {
    let is_parent = command.is_subcommand_required_set();
    let is_unused = |arg: &Arg| arg.is_global_set() && (is_parent || !uses(path, arg.get_id().as_str()));
    let is_shown = |arg: &Arg| !is_unused(arg) || (path.is_empty() && arg.get_id() == "dir");
    let command = command.mut_args(|arg| if is_shown(&arg) { arg } else { arg.hide(true) }).mut_subcommands(|below| {
        let path = format!("{path} {}", below.get_name());
        tailor(below, path.trim_start())
    });
    let Some((_, examples)) = EXAMPLES.iter().find(|(name, _)| *name == path) else { return command };
    let text = section(&command, "Examples", examples);
    command.after_help(text.trim_end().to_owned())
}

/// Whether a shared option changes what a command does.
fn uses(path: &str, option: &str) -> bool {
    let first = path.split(' ').next().unwrap_or_default();
    let is_about_a_state = ["status", "log", "guard", "recover", "lock", "backup"].contains(&first)
        && !["backup prune", "backup encrypt", "backup key"].contains(&path);
    let is_about_the_machine =
        ["setup", "env", "completions", "uninstall", "providers list", "providers prune", "config set"].contains(&path);
    match option {
        "dir" => !is_about_the_machine,
        "state" => is_about_a_state,
        "here" => is_about_a_state || ["doctor", "rehearse", "which"].contains(&path),
        "json" => !["env", "completions", "backup show"].contains(&path),
        "tofu" => match first {
            "env" | "completions" | "config" | "trust" | "untrust" | "log" => false,
            "backup" => ["backup create", "backup diff", "backup restore"].contains(&path),
            "providers" => !is_about_the_machine,
            _ => true,
        },
        _ => true,
    }
}

/// clap has no headings for commands, so the list is part of the template.
fn grouped(root: &Command) -> String {
    let widest = GROUPS.iter().flat_map(|(_, names)| *names).map(|name| name.len()).max().unwrap_or_default();
    let mut template = "{about}\n\n{usage-heading} {usage}\n\n".to_owned();
    for (title, names) in GROUPS {
        let about = |name: &str| root.find_subcommand(name).and_then(Command::get_about).map(ToString::to_string);
        let rows: Vec<_> =
            names.iter().map(|name| (format!("{name:widest$}"), about(name).unwrap_or_default())).collect();
        template += &(section(root, title, &rows) + "\n");
    }
    template + &section::<&str>(root, "Options", &[]) + "{options}{after-help}"
}

fn section<T: AsRef<str>>(command: &Command, title: &str, rows: &[(T, T)]) -> String {
    let (header, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let widest = rows.iter().map(|(typed, _)| typed.as_ref().len()).max().unwrap_or_default();
    let mut text = format!("{header}{title}:{header:#}\n");
    for (typed, meaning) in rows.iter().map(|(typed, meaning)| (typed.as_ref(), meaning.as_ref())) {
        let padding = if meaning.is_empty() { 0 } else { widest - typed.len() + 2 };
        let _ = writeln!(text, "  {literal}{typed}{literal:#}{:padding$}{meaning}", "");
    }
    text
}

/// For a word that is a command in other tools: what to type here. clap's own guess goes by spelling alone.
pub fn redirect(error: &clap::Error, args: &[OsString]) -> Option<anyhow::Error> {
    let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand) else { return None };
    let at = args.iter().position(|arg| arg == word.as_str())?;
    let spell = |words: &[OsString]| words.iter().map(|word| format!(" {}", ui::quote(word))).collect::<String>();
    let (options, rest) = (&args[..at], spell(&args[at + 1..]));
    // The word follows options alone if another command could stand in its place.
    let with_another = ["tfshim".into()].into_iter().chain(options.to_vec()).chain(["doctor".into()]);
    Cli::command().try_get_matches_from(with_another).ok()?;

    let tfshim = format!("tfshim{}", spell(options));
    let has_id = args[at + 1..].first().is_some_and(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let way_on = match word.as_str() {
        "restore" if has_id => format!("To put that snapshot back, run: {tfshim} backup restore{rest}"),
        "restore" | "undo" | "rollback" | "revert" => {
            format!("To undo the last change to the state, run: {tfshim} backup restore previous")
        }
        "diff" => format!("To see what has changed in the state, run: {tfshim} backup diff{rest}"),
        "version" => format!(
            "For the Terraform that runs here, run: {tfshim} which\nFor tfshim's own version, run: tfshim --version"
        ),
        "upgrade" | "update" => format!(
            "To see what a new Terraform would do, run: {tfshim} rehearse{rest}\n\
             To move this project to it, run: {tfshim} pin{}\n\
             For newer providers, run: {tfshim} providers fix --upgrade\n\
             To upgrade tfshim itself, install it again.",
            if has_id { spell(&args[at + 1..at + 2]) } else { " latest".to_owned() }
        ),
        "unlock" | "force-unlock" => format!("To clear the state's lock, run: {tfshim} lock break"),
        "snapshot" | "snapshots" => format!("To see this state's snapshots, run: {tfshim} backup list"),
        "history" => format!("To see the runs on this state, run: {tfshim} log{rest}"),
        "init" | "plan" | "apply" | "destroy" => format!("Type `terraform {word}` as ever; it runs through tfshim."),
        _ => return None,
    };
    Some(anyhow!("there is no command `{word}`\n{way_on}"))
}

/// Man pages into a directory, or else the command reference as Markdown.
pub fn manual(man_dir: Option<&Path>) -> Result<Status> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let root = tailor(root, "");
    if let Some(dir) = man_dir {
        fs::create_private_dir(dir)?;
        clap_mangen::generate_to(root, dir)?;
        return Ok(Status::Fine);
    }
    ui::print("# Commands\n\n`tfshim manual` generates this page. `--help` says which commands use these options:\n");
    root.get_arguments().filter(|arg| arg.is_global_set()).for_each(|arg| print_option(arg, ""));
    for (title, names) in GROUPS {
        ui::print(format_args!("\n## {title}\n"));
        names.iter().filter_map(|name| root.find_subcommand(name)).for_each(print_reference);
    }
    Ok(Status::Fine)
}

fn print_reference(command: &Command) {
    if !command.is_subcommand_required_set() {
        let name = command.get_bin_name().unwrap_or_default().trim_start_matches("tfshim ");
        let spell = |arg: &Arg| format!("{} {arg}", if arg.is_last_set() { " --" } else { "" });
        let arguments: String = command.get_positionals().map(spell).collect();
        ui::print(format_args!("- **`{name}{arguments}`** {}", command.get_about().unwrap_or_default()));
        let is_own = |arg: &&Arg| !(arg.is_positional() || arg.is_global_set() || arg.is_hide_set());
        let options = command.get_arguments().filter(is_own).filter(|arg| arg.get_id() != "help");
        options.for_each(|arg| print_option(arg, "  "));
    }
    command.get_subcommands().filter(|below| !below.is_hide_set()).for_each(print_reference);
}

fn print_option(arg: &Arg, indent: &str) {
    ui::print(format_args!("{indent}- `{arg}` {}", arg.get_help().unwrap_or_default()));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<clap::ArgMatches, clap::Error> {
        command().try_get_matches_from(shlex::split(line).unwrap())
    }

    #[test]
    fn each_command_is_in_one_group_and_fits_80_columns() {
        let root = Cli::command();
        let mut visible: Vec<_> =
            root.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        visible.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, visible);
        let help = command().render_help().to_string();
        assert!(help.lines().all(|line| line.len() <= 80), "{help}");
    }

    #[test]
    fn each_example_parses_and_is_shown() {
        for (path, examples) in EXAMPLES {
            let help = parse(&format!("tfshim {path} --help")).unwrap_err().to_string();
            for (line, _) in examples.iter().filter(|(line, _)| line.starts_with("tfshim")) {
                assert!(parse(line).is_ok() && help.contains(line), "{line}\n{help}");
            }
        }
    }

    #[test]
    fn a_shared_option_is_shown_where_it_is_used_and_accepted_everywhere() {
        for (line, shown) in [
            ("env bash", ""),
            ("setup", "--json --tofu"),
            ("trust", "-C --json"),
            ("install", "-C --json --tofu"),
            ("providers list", "--json"),
            ("log", "-C --state --here --json"),
            ("backup restore latest", "-C --state --here --json --tofu"),
        ] {
            let help = parse(&format!("tfshim {line} --help")).unwrap_err().to_string();
            let is_listed = |option: &&str| help.lines().any(|line| line.trim_start().starts_with(*option));
            let listed: Vec<_> =
                ["-C", "--state", "--here", "--json", "--tofu"].into_iter().filter(is_listed).collect();
            assert_eq!(listed.join(" "), shown, "{help}");
            let all = "-C dir --state file --here --json --tofu";
            for line in [format!("tfshim {all} {line}"), format!("tfshim {line} {all}")] {
                assert!(parse(&line).unwrap().get_flag("json"), "{line}");
            }
        }
    }

    #[test]
    fn a_guessed_command_leads_to_the_right_one() {
        let advice = |line: &str| {
            let args: Vec<OsString> = shlex::split(line).unwrap().into_iter().map(Into::into).collect();
            redirect(&parse(&format!("tfshim {line}")).unwrap_err(), &args).map(|error| error.to_string())
        };
        for (line, right) in [
            ("restore", "tfshim backup restore previous"),
            ("-C 'my app' restore 5d0c --yes", "tfshim -C 'my app' backup restore 5d0c --yes"),
            ("undo", "tfshim backup restore previous"),
            ("diff --values", "tfshim backup diff --values"),
            ("version", "tfshim which"),
            ("upgrade", "tfshim rehearse"),
            ("upgrade 1.15", "tfshim pin 1.15"),
        ] {
            let advice = advice(line).unwrap();
            let commands: Vec<&str> = advice.lines().filter_map(|line| Some(line.split_once("run: ")?.1)).collect();
            assert!(commands.contains(&right) && parse(right).is_ok(), "{advice}");
        }
        assert_eq!((advice("providers upgrade"), advice("docter")), (None, None));
    }
}
