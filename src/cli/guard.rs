//! `tfshim guard`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Session, Status};
use crate::guard::review::{Finding, Kind, Request, Subject};
use crate::guard::reviewer::{self, Reviewer};
use crate::guard::versions::Versions;
use crate::guard::wording::{self, Wording, with_id};
use crate::guard::{stored, strict};
use crate::run::Notices;
use crate::terraform::state::Content;
use crate::{driver, fs, recorder, ui};

const NO_FINDINGS: &str = "No findings from the last plan";

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Let strict mode apply this very plan, risks and all
    Accept {
        /// A saved plan
        plan: PathBuf,
    },
    /// Show what was found in the last plan, with no list cut short
    Show {
        /// Print only the `moved` and `import` blocks to paste
        #[arg(long)]
        hcl: bool,
        /// Print the review as a comment for a pull request
        #[arg(long, conflicts_with = "hcl")]
        markdown: bool,
    },
}

pub fn run(session: &Session, command: Command) -> Result<Status> {
    match command {
        Command::Accept { plan } => accept(session, &session.file(&plan)),
        Command::Show { hcl, markdown } => show(session, hcl, markdown),
    }
}

fn accept(session: &Session, path: &Path) -> Result<Status> {
    let (ctx, binary, state) = (&session.ctx, session.binary()?, session.state()?);
    ensure!(
        path.is_file(),
        "{} is not a saved plan; make one with: {} plan -out=FILE",
        ui::path(path),
        binary.flavor.command()
    );
    let given = reviewer::var_files_of_saved_plan(&state.journal(ctx), fs::sha256_of_file(path).ok());
    let content = state.path().and_then(|file| Content::of_file(file).ok());
    let reviewer = Reviewer::gather(ctx, &binary, &state, content.as_ref(), &Versions::in_use(ctx, &binary), given);
    let plan = Notices::printing(|it| it.tolerate("the plan was not checked", driver::plan::read(ctx, &binary, path)));
    let request = Request { applies_saved_plan: true, ..Request::default() };
    let findings =
        plan.map(|plan| reviewer.review_saved(path, Subject::unseen(&plan, &request, content.as_ref())).findings);
    strict::accept(ctx, path)?;

    let wording = Wording { is_in_full: true, ..reviewer.wording() };
    if session.json {
        let (risks, findings) = findings.map(|findings| (risks(&findings), describe(wording, &findings))).unzip();
        ui::print_json(&json!({ "accepted": ui::path(path), "risks": risks, "findings": findings }))?;
    } else {
        findings.iter().flatten().for_each(|finding| wording.notice(finding).print());
        ui::print(format_args!("Accepted {}; a new plan will need accepting again", ui::path(path)));
    }
    Ok(Status::Fine)
}

fn show(session: &Session, hcl: bool, markdown: bool) -> Result<Status> {
    ensure!(!(session.json && (hcl || markdown)), "--json cannot be used with --hcl or --markdown");
    let (ctx, binary, state) = (&session.ctx, session.binary()?, session.state()?);
    let unsaved = recorder::unsaved(ctx, &state);
    let Some(findings) = stored::last_findings(&state.journal(ctx), &unsaved) else {
        return show_no_review(session, hcl, markdown);
    };
    let wording = Wording { ctx, binary: &binary, state: &state, unsaved: &unsaved, is_in_full: true };
    if session.json {
        ui::print_json(&json!({ "findings": describe(wording, &findings) }))?;
    } else if hcl {
        // Exit 0, so that a script can append it to a file and go on.
        findings.iter().flat_map(|finding| wording.blocks(finding)).for_each(ui::print);
        return Ok(Status::Fine);
    } else if markdown {
        let notices: Vec<_> = findings.iter().map(|finding| (wording.notice(finding), finding.stops())).collect();
        ui::print(wording::markdown(&notices).trim_end());
    } else if findings.is_empty() {
        ui::print(NO_FINDINGS);
    } else {
        findings.iter().for_each(|finding| ui::print(wording.notice(finding)));
    }
    Ok(if findings.is_empty() { Status::Fine } else { Status::FoundSomething })
}

fn show_no_review(session: &Session, hcl: bool, markdown: bool) -> Result<Status> {
    const CAUSE: &str = "there has been no plan on this machine, or the last one failed or could not be checked";
    // On a pull request, an empty review would read as an all-clear.
    ensure!(!markdown, "there is no review to print, because {CAUSE}");
    ui::note(format_args!("no plan was reviewed: {CAUSE}"));
    if session.json {
        ui::print_json(&json!({ "findings": [] }))?;
    } else if !hcl {
        ui::print(NO_FINDINGS);
    }
    Ok(Status::Fine)
}

fn describe(wording: Wording, findings: &[Finding]) -> Vec<Value> {
    let describe = |finding: &Finding| {
        let message = wording.notice(finding).to_string();
        json!({ "kind": finding.kind.name(), "addresses": finding.addresses(), "message": message, "stops": finding.stops() })
    };
    findings.iter().map(describe).collect()
}

/// Two kinds of finding, in the form that came before `findings`.
fn risks(findings: &[Finding]) -> Value {
    let (mut vanished, mut forced) = (Vec::new(), Vec::new());
    for Finding { kind, losses, .. } in findings {
        match kind {
            Kind::Vanished { .. } => {
                vanished.extend(losses.iter().map(|loss| with_id(&loss.address, loss.old_id.as_deref())))
            }
            Kind::Upgrade { .. } => {
                forced.extend(losses.iter().map(|it| wording::with_cause(&it.address, &it.forced_by)))
            }
            _ => {}
        }
    }
    json!({ "vanished": vanished, "replaced": forced })
}
