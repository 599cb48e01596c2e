//! `tfshim guard`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Session, Status};
use crate::guard::review::{Finding, Subject};
use crate::guard::reviewer::{self, Reviewer};
use crate::guard::var_files::VarFiles;
use crate::guard::versions::Versions;
use crate::guard::wording::{self, Wording};
use crate::guard::{strict, with_id};
use crate::run::{Notices, var_files};
use crate::terraform::state::Content;
use crate::{driver, fs, recorder, ui};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Let strict mode apply this very plan, risks and all
    Accept {
        /// A saved plan
        plan: PathBuf,
    },
    /// Show what was found in the last plan, with no list cut short
    Show,
}

pub fn run(session: &Session, command: Command) -> Result<Status> {
    match command {
        Command::Accept { plan } => accept(session, &session.file(&plan)),
        Command::Show => show(session),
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
    let given = var_files::of_saved_plan(&state.journal(ctx), fs::sha256_of_file(path).ok().as_deref());
    let content = state.path().and_then(|file| Content::of_file(file).ok());
    let (versions, var_files) = (Versions::in_use(ctx, &binary), VarFiles::named(&given));
    let reviewer = Reviewer::gather(ctx, &binary, &state, content.as_ref(), &versions, &var_files);
    let plan = Notices::printing(|it| it.tolerate("the plan was not checked", driver::plan::read(ctx, &binary, path)));
    let findings = plan.map(|plan| reviewer.review_saved(path, Subject::unseen(&plan, content.as_ref())));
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

fn show(session: &Session) -> Result<Status> {
    let (ctx, binary, state) = (&session.ctx, session.binary()?, session.state()?);
    let findings = reviewer::last_findings(&state.journal(ctx));
    let unsaved = recorder::unsaved(ctx, &state);
    let wording = Wording { ctx, binary: &binary, state: &state, unsaved: &unsaved, is_in_full: true };
    if session.json {
        ui::print_json(&json!({ "findings": describe(wording, &findings) }))?;
    } else if findings.is_empty() {
        ui::print("No findings from the last plan");
    } else {
        findings.iter().for_each(|finding| ui::print(wording.notice(finding)));
    }
    Ok(if findings.is_empty() { Status::Fine } else { Status::FoundSomething })
}

fn describe(wording: Wording, findings: &[Finding]) -> Vec<Value> {
    let describe = |finding: &Finding| {
        let message = wording.notice(finding).to_string();
        json!({ "kind": json!(finding)["kind"], "addresses": finding.addresses(), "message": message })
    };
    findings.iter().map(describe).collect()
}

/// Two kinds of finding, in the form that came before `findings`.
fn risks(findings: &[Finding]) -> Value {
    let (mut vanished, mut forced) = (Vec::new(), Vec::new());
    for finding in findings {
        match finding {
            Finding::Vanished { resources, .. } => {
                vanished.extend(resources.iter().map(|lost| with_id(&lost.address, lost.id.as_deref())));
            }
            Finding::Upgrade { replaced, .. } => {
                forced.extend(replaced.iter().map(|it| wording::with_cause(&it.address, &it.forced_by)));
            }
            _ => {}
        }
    }
    json!({ "vanished": vanished, "replaced": forced })
}
