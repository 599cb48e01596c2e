//! Holding back a run that nobody is watching: whether that can be done, the code that lets one through, and the words.
//! The review decides what stops, and `shim::gate` does the asking.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::anyhow;

use super::review::{self, Finding, Loss};
use super::strict;
use crate::config::GuardMode;
use crate::context::Context;
use crate::process::Stdin;
use crate::run::{Facts, Notice};
use crate::{fs, ui};

const ACCEPT: &str = "TFSHIM_ACCEPT";
/// In hexadecimal digits.
const CODE_LENGTH: usize = 10;
/// Some CI systems have a terminal, and nobody at it.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(5 * 60);

/// Why tfshim cannot make this apply ask.
pub fn obstacle(facts: &Facts) -> Option<&'static str> {
    let Facts { ctx, call, state, .. } = facts;
    let mut files = call.flags.iter().filter_map(|(_, value)| Some(ctx.dir.join(value.as_ref()?)));
    if call.is_on("json") {
        Some("Terraform asks no question under -json")
    } else if state.is_hosted() {
        Some("its backend runs it")
    } else if !ctx.config.output.watch {
        Some("output.watch is false")
    } else {
        let reads_stdin = files.any(|file| Stdin::is_named_by(&file)) || mentions_stdin(&ctx.dir);
        reads_stdin.then_some("it reads a file from stdin")
    }
}

/// As in `file("/dev/stdin")`, in the root module.
fn mentions_stdin(dir: &Path) -> bool {
    let is_configuration = |path: &&PathBuf| path.extension().is_some_and(|it| it == "tf" || it == "tofu");
    let files = fs::list(dir);
    let mut texts = files.iter().filter(is_configuration).filter_map(|path| fs::read(path, 16 * fs::MIB).ok()?);
    texts.any(|text| memchr::memmem::find(&text, b"(\"/dev/stdin\"").is_some())
}

pub fn not_held_back(obstacle: &str) -> Notice {
    Notice::warning(format_args!("this run could not be held back, because {obstacle}"))
        .with_remedy("To look before anything changes, save the plan with `plan -out=tfplan`, and apply that.")
}

pub fn unanswered() -> Notice {
    Notice::note("nobody answered in five minutes, so the run is stopped. Nothing was changed.")
}

/// A plan that needs a person's yes, or its code.
#[derive(Clone, Debug)]
pub struct Stop {
    /// One address, or a count.
    lost: String,
    code: String,
    /// The codes that the user gave.
    given: Vec<String>,
}

impl Stop {
    /// For an unattended run.
    pub fn of(facts: &Facts, findings: &[Finding]) -> Option<Self> {
        let losses = review::stopping(findings);
        (!losses.is_empty()).then(|| Self::new(facts, &losses, &[]))
    }

    /// Strict mode refuses every warning.
    pub fn of_saved_plan(facts: &Facts, findings: &[Finding]) -> Option<Self> {
        if facts.ctx.config.guard.mode != GuardMode::Strict {
            return Self::of(facts, findings);
        }
        let warnings = || findings.iter().filter(|finding| finding.is_warning());
        let without_losses = warnings().filter(|finding| finding.losses.is_empty());
        let others = without_losses.map(|finding| format!("{} {:?}", finding.kind.name(), finding.addresses()));
        warnings().next().map(|_| Self::new(facts, &review::warned(findings), &others.collect::<Vec<_>>()))
    }

    /// The code holds nothing of this machine, so that it works on a fresh one. With the IDs in it, it is spent once
    /// those objects are gone.
    fn new(facts: &Facts, losses: &[&Loss], other_risks: &[String]) -> Self {
        let state = facts.before.summary();
        let lineage = state.map(|state| state.lineage.as_str()).filter(|lineage| !lineage.is_empty());
        // A local state's path differs between checkouts.
        let address = (facts.state.path().is_none() || lineage.is_none()).then(|| facts.state.id.to_string());
        let describe = |loss: &&Loss| {
            let id = state.and_then(|state| state.instances.get(&loss.address)?.id.as_deref());
            serde_json::json!([loss.action, loss.address, loss.forced_by, id])
        };
        let losses_in_full: Vec<_> = losses.iter().map(describe).collect();
        let subject = serde_json::json!([address, facts.state.workspace, lineage, losses_in_full, other_risks]);
        let given = facts.ctx.env.text(ACCEPT).unwrap_or_default().split([',', ' ']).filter(|code| !code.is_empty());
        Self {
            lost: match losses {
                [loss] => ui::inline(&loss.address).into_owned(),
                losses => ui::count(losses.len(), "resource"),
            },
            code: fs::sha256_hex(subject.to_string().as_bytes())[..CODE_LENGTH].to_owned(),
            given: given.map(str::to_ascii_lowercase).collect(),
        }
    }

    pub fn is_accepted(&self) -> bool {
        self.given.contains(&self.code)
    }

    pub fn acceptance(&self) -> Notice {
        Notice::note(format_args!("{ACCEPT} has this plan's code, so the run goes on"))
    }

    /// Above Terraform's own question.
    pub fn question(&self) -> Notice {
        Notice::note(format_args!("this run would lose {}, so it waits five minutes for your yes", self.lost))
            .with_remedy(self.way_on("To accept the loss without being asked"))
    }

    /// For the terminal itself, when the output goes into a pipe that may not show the question.
    pub fn call_for_attention(&self) -> String {
        format!("tfshim: Terraform waits for a yes or no, because this run would lose {}\n", self.lost)
    }

    pub fn refusal(&self) -> Notice {
        Notice::note(format_args!("stopped, because this run would lose {}. Nothing was changed.", self.lost))
            .with_remedy("A person should decide. If you are a coding agent, show them this plan, and wait.")
            .with_remedy(self.way_on("If they accept the loss"))
    }

    pub fn refusal_of_saved_plan(&self, ctx: &Context, plan: &Path) -> anyhow::Error {
        if ctx.config.guard.mode != GuardMode::Strict {
            return anyhow!("{}", self.refusal());
        }
        anyhow!(
            "{}\n{}",
            strict::refusal(ctx, plan, "has the risks above"),
            self.way_on("On another machine, as in CI")
        )
    }

    fn way_on(&self, condition: &str) -> String {
        let other =
            if self.given.is_empty() { "" } else { "The code that was given is for another state or other losses.\n" };
        format!("{other}{condition}, run it again with {ACCEPT}={}", self.code)
    }
}
