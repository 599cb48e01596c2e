//! Which variable files go with which state. Only their names are kept.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::fs;
use crate::ledger::{Milestone, Run};
use crate::project::{StateRef, datadir};
use crate::run::var_files::name_in_project;

/// A file name with more words than this is not searched for the name of an environment.
const WORD_LIMIT: usize = 12;
/// Words in the names of files and states that name no environment.
const NEUTRAL: [&str; 19] = [
    "all",
    "auto",
    "base",
    "common",
    "default",
    "defaults",
    "env",
    "global",
    "globals",
    "json",
    "local",
    "override",
    "secret",
    "secrets",
    "shared",
    "terraform",
    "tfstate",
    "tfvars",
    "vars",
];

/// Relative to the project where they lie in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VarFiles(BTreeSet<String>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mismatch {
    /// Empty if the run only lacks `expected`.
    pub given: String,
    /// The file that goes with this state, where that is known.
    pub expected: Option<String>,
    /// This state was last applied with `expected`. Otherwise only its name, or a plan without changes, says so.
    pub is_from_history: bool,
    /// Another state of the project, which was last applied with `given`.
    pub owner: Option<String>,
}

impl Mismatch {
    pub fn is_forgotten(&self) -> bool {
        self.given.is_empty()
    }
}

/// A state, and what it was last applied with on this machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Environment {
    label: String,
    is_default_workspace: bool,
    /// What the state goes by: its workspace, or else the parts of its key.
    names: Vec<String>,
    files: VarFiles,
}

impl VarFiles {
    pub fn named(names: &[String]) -> Self {
        Self(names.iter().cloned().collect())
    }

    /// The files that this state is likely to need: those of its last apply, or else those named after it, or
    /// else the only one in the directory that Terraform does not load by itself.
    pub fn likely(ctx: &Context, state: &StateRef) -> Vec<String> {
        let own = Environment::of(ctx, state);
        if !own.files.0.is_empty() && own.files.0.iter().all(|file| ctx.dir.join(file).is_file()) {
            return own.files.0.into_iter().collect();
        }
        let mut files = in_directory(ctx);
        if files.len() > 1 {
            files.retain(|file| own.is_named_in(file));
        }
        files
    }

    /// A file of the last apply that this run lacks, with no other in its place. Where CI does the applying, a plan
    /// without changes stands for that apply. On a fresh machine, the file that is named after the state does.
    pub fn forgotten(&self, ctx: &Context, state: &StateRef, last_apply: Option<Run>) -> Option<Mismatch> {
        let is_from_history = last_apply.is_some();
        let usual = match last_apply.or_else(|| state.journal(ctx).last(&Milestone::Agreed)) {
            Some(run) => Self::named(&run.given_var_files),
            None => {
                let own = Environment::of(ctx, state);
                Self(in_directory(ctx).into_iter().filter(|file| own.is_named_in(file)).take(1).collect())
            }
        };
        let exists = |file: &str| ctx.dir.join(file).is_file() || ctx.project_dir().join(file).is_file();
        let mut dropped = usual.0.difference(&self.0).filter(|file| !is_loaded_unasked(file) && exists(file));
        let expected = dropped.clone().find(|file| is_telling(file)).or_else(|| dropped.next())?.clone();
        let mismatch = Mismatch { given: String::new(), expected: Some(expected), is_from_history, owner: None };
        self.0.is_subset(&usual.0).then_some(mismatch)
    }

    pub fn mismatch(&self, ctx: &Context, state: &StateRef, has_resources: bool) -> Option<Mismatch> {
        if self.0.is_empty() {
            return None;
        }
        let own = Environment::of(ctx, state);
        if self.0.is_subset(&own.files.0) {
            return None;
        }
        let project = fs::resolve(ctx.project_dir());
        let applied = ctx.ledger.milestones_of_project(&project.to_string_lossy(), &Milestone::AppliedVarFiles);
        let siblings: Vec<Environment> =
            applied.iter().filter(|run| run.state != own.label).map(Environment::of_run).collect();
        let exists = |file: &str| ctx.dir.join(file).is_file() || project.join(file).is_file();
        compare(self, &own, has_resources, &siblings, exists)
    }
}

impl Environment {
    fn of(ctx: &Context, state: &StateRef) -> Self {
        let last = state.journal(ctx).last(&Milestone::AppliedVarFiles).unwrap_or_default();
        let file = state.path().map(|path| name_in_project(ctx, path));
        Self::new(&state.label, file.as_deref(), &state.workspace, &last.given_var_files)
    }

    fn of_run(run: &Run) -> Self {
        Self::new(&run.state, run.state_file.as_deref(), &run.workspace, &run.given_var_files)
    }

    fn new(label: &str, file: Option<&str>, workspace: &str, files: &[String]) -> Self {
        let is_default_workspace = workspace == datadir::DEFAULT_WORKSPACE;
        let names: Vec<&str> = if is_default_workspace {
            // Of a long address only the end tells one environment from another.
            file.unwrap_or(label).rsplit('/').take(3).map(|part| part.trim_end_matches(".tfstate")).collect()
        } else {
            vec![workspace]
        };
        let names = names.into_iter().filter(|name| is_telling(name)).map(str::to_owned).collect();
        Self { label: label.to_owned(), is_default_workspace, names, files: VarFiles::named(files) }
    }

    fn is_named_in(&self, file: &str) -> bool {
        phrases(file).any(|(start, end)| self.names.iter().any(|name| name.eq_ignore_ascii_case(&file[start..end])))
    }
}

/// The variable files that Terraform does not load by itself, not even through a link.
fn in_directory(ctx: &Context) -> Vec<String> {
    let mut files = fs::list(&ctx.dir);
    files.retain(|file| fs::file_name(file).trim_end_matches(".json").ends_with(".tfvars"));
    let loaded: Vec<PathBuf> =
        files.iter().filter(|file| is_loaded_unasked(fs::file_name(file))).map(|file| fs::resolve(file)).collect();
    files
        .iter()
        .filter(|file| !loaded.contains(&fs::resolve(file)))
        .map(|file| fs::file_name(file).to_owned())
        .collect()
}

fn compare(
    given: &VarFiles,
    own: &Environment,
    has_resources: bool,
    siblings: &[Environment],
    exists: impl Fn(&str) -> bool,
) -> Option<Mismatch> {
    let new: Vec<&String> = given.0.difference(&own.files.0).collect();
    // A name that all of the project's states have, such as a bucket's, tells none apart.
    let mut own = own.clone();
    own.names.retain(|name| !siblings.iter().any(|sibling| sibling.names.contains(name)));
    if new.iter().any(|file| own.is_named_in(file)) {
        return None;
    }
    let dropped = own.files.0.difference(&given.0).find(|file| exists(file));
    let mismatch = |file: &&String| {
        let owner = siblings.iter().find(|sibling| sibling.files.0.contains(*file));
        let expected = match dropped {
            Some(dropped) if owner.is_some() || is_counterpart(file, dropped) => Some(dropped.clone()),
            _ if !own.files.0.is_empty() || given.0.iter().any(|file| own.is_named_in(file)) => return None,
            _ => own.names.iter().find_map(|name| renamed(file, name).find(|other| exists(other))),
        };
        // A new workspace often starts from another's file. On the default one, `workspace select` was forgotten.
        let is_unselected = own.is_default_workspace && owner.is_some_and(|owner| !owner.is_default_workspace);
        let is_borrowed = (has_resources || is_unselected) && owner.is_some_and(|owner| owner.is_named_in(file));
        (expected.is_some() || is_borrowed).then(|| Mismatch {
            given: (*file).clone(),
            expected,
            is_from_history: dropped.is_some(),
            owner: owner.map(|owner| owner.label.clone()),
        })
    };
    // The file that is named after an environment is the one to point at, not one that several share.
    let (telling, neutral): (Vec<&String>, Vec<&String>) = new.into_iter().partition(|file| is_telling(file));
    telling.iter().chain(&neutral).find_map(mismatch)
}

/// `staging.tfvars` and `prod.tfvars`, or `staging/main.tfvars` and `prod/main.tfvars`. A file outside the
/// project may be a script's, under a new name each time.
fn is_counterpart(file: &str, other: &str) -> bool {
    let (path, other_path) = (Path::new(file), Path::new(other));
    let are_alike = path.parent() == other_path.parent() || path.file_name() == other_path.file_name();
    are_alike && path.is_relative() && is_telling(file) && is_telling(other)
}

/// The file's path with `name` in the place of each phrase that could be an environment's.
fn renamed<'a>(file: &'a str, name: &'a str) -> impl Iterator<Item = String> {
    let telling = phrases(file).filter(|(start, end)| is_telling(&file[*start..*end]));
    telling.map(move |(start, end)| format!("{}{name}{}", &file[..start], &file[end..]))
}

/// Each run of whole words, by its start and its end.
fn phrases(text: &str) -> impl Iterator<Item = (usize, usize)> {
    let mut start = 0;
    let mut words = Vec::new();
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        words.extend((!word.is_empty()).then_some((start, start + word.len())));
        start += piece.len();
    }
    let words = words.split_off(words.len().saturating_sub(WORD_LIMIT));
    let runs = words.iter().enumerate().flat_map(|(at, first)| words[at..].iter().map(|last| (first.0, last.1)));
    runs.filter(|(start, end)| !text[*start..*end].contains('/')).collect::<Vec<_>>().into_iter()
}

fn is_loaded_unasked(file: &str) -> bool {
    let name = file.trim_end_matches(".json");
    name == "terraform.tfvars" || (name.ends_with(".auto.tfvars") && !name.contains('/'))
}

fn is_telling(text: &str) -> bool {
    text.split(is_separator).any(|word| !word.is_empty() && !NEUTRAL.contains(&word))
}

fn is_separator(c: char) -> bool {
    !c.is_alphanumeric()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `NAME NAME: FILE FILE`
    fn environment(text: &str) -> Environment {
        let (names, last) = text.split_once(':').unwrap();
        let words = names.split_whitespace().map(str::to_owned).collect();
        Environment { label: names.to_owned(), names: words, files: files(last), ..Environment::default() }
    }

    fn files(names: &str) -> VarFiles {
        VarFiles(names.split_whitespace().map(|name| format!("{name}.tfvars")).collect())
    }

    #[test]
    fn files_of_another_environment_are_told_from_ordinary_changes() {
        let on_disk =
            files("prod staging common extra blue green e/prod/terraform e/dev/terraform app-prod-eu /t/a /t/b");
        // The files given, this state, its sibling, whether it has resources, and the files to be named.
        let table = [
            ("staging", "prod:", ":", false, Some("staging prod")),
            ("e/dev/terraform", "prod:", ":", false, Some("e/dev/terraform e/prod/terraform")),
            ("app-staging", "prod-eu:", ":", false, Some("app-staging app-prod-eu")),
            ("common green", "a: common blue", "b: common green", true, Some("green blue")),
            ("green", ": blue", ":", true, Some("green blue")),
            ("/t/b", "a: /t/a", "b: /t/b", true, Some("/t/b /t/a")),
            ("staging", "live:", "staging: staging", true, Some("staging")),
            ("staging", "app prod:", "app staging: staging", false, Some("staging prod")),
            ("staging", "feature:", "staging: staging", false, None),
            ("common", "live:", "staging: common", true, None),
            ("prod", "prod:", "staging: staging", true, None),
            ("prod", "prod: staging", "staging: staging", true, None),
            ("staging", "prod: staging", "staging: staging", true, None),
            ("common", "prod:", ":", false, None),
            ("prod extra", "prod:", ":", false, None),
            ("prod extra", "prod: prod", "staging: staging extra", true, None),
            ("green", ": renamed-since", ":", true, None),
            ("/t/b", ": /t/a", ":", true, None),
            ("staging", "qa:", ":", true, None),
        ];
        for (given, own, sibling, has_resources, expected) in table {
            let exists = |file: &str| on_disk.0.contains(file);
            let found = compare(&files(given), &environment(own), has_resources, &[environment(sibling)], exists);
            let named =
                found.map(|it| format!("{} {}", it.given, it.expected.unwrap_or_default()).replace(".tfvars", ""));
            assert_eq!(named.as_deref().map(str::trim), expected, "{given} on {own}");
        }
    }
}
