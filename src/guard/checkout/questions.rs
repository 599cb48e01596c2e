//! Puts the questions to git. They read only what has been fetched, and run no program that a repository names.
//!
//! Each looks at a fixed number of commits, so that neither the time nor the answer depends on the machine's load.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;

use super::log::{self, block_of, dir_of};
use crate::git::Git;
use crate::process::helper;
use crate::{fs, ui};

/// A deletion that has yet to be applied is recent, so this many of the checkout's own commits are enough.
const OWN_LIMIT: usize = 500;
const INCOMING_LIMIT: usize = 200;
const TIME_LIMIT: Duration = Duration::from_secs(10);
const OUTPUT_LIMIT: u64 = 64 * fs::MIB;
const CONFIGURATION: [&str; 6] = ["*.tf", "*.tofu", "*.tf.json", "*.tfvars", "*.tfvars.json", "*.hcl"];
/// A project may read its lists from such files.
const DATA_FILES: [&str; 4] = ["yaml", "yml", "json", "csv"];
const PATCH_OPTIONS: [&str; 13] = [
    "log",
    "--patch",
    "--unified=0",
    "--root",
    "--no-merges",
    "--no-prefix",
    "--no-renames",
    "--no-color",
    "--text",
    "--no-ext-diff",
    "--no-textconv",
    "--no-show-signature",
    log::FORMAT,
];

pub struct Questions<'a> {
    pub git: &'a Git,
    /// Relative to the top of the checkout, as all paths here are.
    pub project: &'a Path,
    /// The directories whose blocks are wanted. `None` for all.
    pub modules: Option<Vec<PathBuf>>,
    /// The commit of the last plan in this checkout.
    pub baseline: Option<&'a str>,
    /// That plan had edits that were not committed yet.
    pub was_dirty: bool,
}

#[derive(Debug, Default)]
pub struct Answers {
    /// The blocks that `HEAD` declares in each directory.
    pub committed: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The patches of the checkout's own newest commits.
    pub own: String,
    /// They are all that it has ever had.
    pub is_complete: bool,
    /// Those that have come since the baseline, if they are all known.
    pub since_baseline: Option<HashSet<String>>,
    /// Those that can have changed nothing unseen: no remote is known to have them, or they were made here of the
    /// edits that the last plan had.
    pub harmless: HashSet<String>,
    /// The patches of the commits that other branches have and the checkout lacks.
    pub incoming: String,
    pub branches: Branches,
    pub fetched: Option<Timestamp>,
}

/// By their full names.
#[derive(Debug, Default)]
pub struct Branches {
    pub upstream: Option<String>,
    /// The one that the team merges into.
    pub main: Option<String>,
    pub has_remote: bool,
}

impl Questions<'_> {
    /// `None` if git could not answer.
    pub fn ask(&self) -> Option<Answers> {
        thread::scope(|threads| {
            let committed = start(threads, || self.committed())?;
            let incoming = start(threads, || self.incoming())?;
            let own = start(threads, || {
                let commits = self.commits(&[])?;
                let names: Vec<&str> = commits.iter().map(String::as_str).collect();
                Some((commits.len(), self.patches(&[&["--no-walk=unsorted"], &names[..]].concat())?))
            })?;
            let about = self.run(&["rev-parse", "--is-shallow-repository", "--git-path", "FETCH_HEAD"])?;
            let (is_shallow, fetch_head) = about.trim_end().split_once('\n')?;
            let is_shallow = is_shallow != "false";
            let fetched = self.git.top().join(fetch_head).metadata().and_then(|file| file.modified()).ok();
            let since_baseline = self.baseline.and_then(|commit| self.commits(&["--not", commit]));
            // A shallow clone may lack some of those in between.
            let since_baseline = since_baseline.filter(|new| new.len() < OWN_LIMIT && (new.is_empty() || !is_shallow));
            let unpushed = self.commits(&["--not", "--remotes"])?;
            let planned = if self.was_dirty { self.made_here() } else { Vec::new() };

            let ((count, own), (branches, incoming)) = (own.join().ok()??, incoming.join().ok()??);
            Some(Answers {
                committed: committed.join().ok()??,
                own,
                is_complete: count < OWN_LIMIT && !is_shallow,
                since_baseline: since_baseline.map(HashSet::from_iter),
                harmless: unpushed.into_iter().filter(|_| branches.has_remote).chain(planned).collect(),
                incoming,
                branches,
                fetched: fetched.and_then(|time| Timestamp::try_from(time).ok()),
            })
        })
    }

    fn commits(&self, exclusions: &[&str]) -> Option<Vec<String>> {
        let limit = format!("--max-count={OWN_LIMIT}");
        let listed = self.run(&[&["rev-list", &limit, "HEAD"], exclusions, &["--"]].concat())?;
        Some(listed.lines().map(str::to_owned).collect())
    }

    /// As the reflog tells, which a repository need not have.
    fn made_here(&self) -> Vec<String> {
        let limit = format!("--max-count={OWN_LIMIT}");
        let reflog =
            self.run(&["log", "--walk-reflogs", "--no-show-signature", &limit, "--format=%H %gs", "HEAD", "--"]);
        let entries = reflog.iter().flat_map(|reflog| reflog.lines()).filter_map(|line| line.split_once(' '));
        entries.filter(|(_, what)| what.starts_with("commit")).map(|(commit, _)| commit.to_owned()).collect()
    }

    fn committed(&self) -> Option<BTreeMap<PathBuf, BTreeSet<String>>> {
        let paths: Vec<String> = match &self.modules {
            Some(dirs) => dirs.iter().flat_map(|dir| [glob(dir, "*.tf"), glob(dir, "*.tofu")]).collect(),
            None => vec!["*.tf".to_owned(), "*.tofu".to_owned()],
        };
        let options = ["--no-color", "--no-textconv", "--no-line-number", "--no-column", "--no-recurse-submodules"];
        let pattern = ["--text", "--null", "-E", "^[[:space:]]*(resource|module)[[:space:]\"]", "HEAD", "--"];
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        let mut committed: BTreeMap<PathBuf, BTreeSet<String>> = BTreeMap::new();
        for line in self.run(&[&["grep"], &options[..], &pattern, &paths].concat())?.lines() {
            if let Some((file, text)) = line.strip_prefix("HEAD:").and_then(|line| line.split_once('\0')) {
                committed.entry(dir_of(Path::new(file)).to_owned()).or_default().extend(block_of(text));
            }
        }
        Some(committed)
    }

    /// A commit goes by the branch that is the easiest to get it from, so those are asked one after the other.
    fn incoming(&self) -> Option<(Branches, String)> {
        let format = "--format=%(HEAD) %(refname) %(upstream) %(symref)";
        let branches = Branches::parse(&self.run(&["for-each-ref", format, "refs/heads", "refs/remotes"])?);
        let named = [&branches.upstream, &branches.main].into_iter().flatten().map(String::as_str);
        let sources: Vec<&str> = named.chain(["--glob=refs/remotes/*", "--glob=refs/heads/*"]).collect();
        // In a shallow clone the oldest commit of each branch seems to add everything.
        let (limit, sources) = (&format!("--max-count={INCOMING_LIMIT}"), &sources);
        let ask = move |at: usize| {
            self.patches(
                &[&[limit, "--source", "--min-parents=1", sources[at], "--not", "HEAD"], &sources[..at]].concat(),
            )
        };
        let patches: Option<String> = thread::scope(|threads| {
            let asked: Option<Vec<_>> = (0..sources.len()).map(|at| start(threads, move || ask(at))).collect();
            asked?.into_iter().map(|answer| answer.join().ok()?).collect()
        });
        Some((branches, patches?))
    }

    fn patches(&self, commits: &[&str]) -> Option<String> {
        let data_files = DATA_FILES.map(|extension| glob(self.project, &format!("**/*.{extension}")));
        let data_files = data_files.each_ref().map(String::as_str);
        self.run(&[&PATCH_OPTIONS, commits, &["--"], &CONFIGURATION, &data_files].concat())
    }

    fn run(&self, arguments: &[&str]) -> Option<String> {
        run(self.git, arguments)
    }
}

/// Whether `git` has none of the newest commits of `other`. A shallow clone cannot tell.
pub fn lacks_all_of(git: &Git, other: &Git) -> Option<bool> {
    let commits = run(other, &["rev-list", &format!("--max-count={OWN_LIMIT}"), "HEAD", "--"])?;
    let arguments: Vec<&str> =
        ["rev-list", "--no-walk", "--ignore-missing"].into_iter().chain(commits.lines()).collect();
    Some(run(git, &arguments)?.is_empty() && run(git, &["rev-parse", "--is-shallow-repository"])?.trim() == "false")
}

fn run(git: &Git, arguments: &[&str]) -> Option<String> {
    ui::debug(|| format!("asking git {}", arguments[0]));
    let mut command = git.command();
    command.args(["-c", "core.quotePath=false"]).args(arguments);
    for name in ["GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS"] {
        command.env_remove(name);
    }
    let (mut running, mut output) = (helper::start(&mut command, TIME_LIMIT).ok()?, Vec::new());
    let size = running.by_ref().take(OUTPUT_LIMIT).read_to_end(&mut output).ok()?;
    let status = (size as u64 != OUTPUT_LIMIT).then(|| running.finish().ok())??.status;
    let found_nothing = arguments[0] == "grep" && status.code() == Some(1);
    (status.success() || found_nothing).then(|| String::from_utf8_lossy(&output).into_owned())
}

impl Branches {
    fn parse(listed: &str) -> Self {
        let (mut upstream, mut default, mut names) = (None, None, BTreeSet::new());
        for line in listed.lines() {
            let is_checked_out = line.starts_with('*');
            let fields: Vec<&str> = line.get(2..).unwrap_or_default().split(' ').collect();
            let [name, tracked, target] = fields[..] else { continue };
            names.insert(name);
            upstream = upstream.or(is_checked_out.then_some(tracked));
            default = default.or((name == "refs/remotes/origin/HEAD").then_some(target));
        }
        let upstream = upstream.filter(|name| names.contains(name));
        let mut usual = default.into_iter().chain(["refs/remotes/origin/main", "refs/remotes/origin/master"]);
        Self {
            upstream: upstream.map(str::to_owned),
            main: usual.find(|name| names.contains(name)).filter(|name| Some(*name) != upstream).map(str::to_owned),
            has_remote: names.iter().any(|name| name.starts_with("refs/remotes/")),
        }
    }
}

fn start<'scope, T: Send + 'scope>(
    threads: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Option<ScopedJoinHandle<'scope, T>> {
    thread::Builder::new().spawn_scoped(threads, work).ok()
}

/// A pathspec for these files in a directory, whose own name may hold wildcards.
fn glob(dir: &Path, files: &str) -> String {
    let mut pattern = String::from(":(glob)");
    for c in dir.join("").to_string_lossy().chars() {
        if "*?[\\".contains(c) {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern + files
}
