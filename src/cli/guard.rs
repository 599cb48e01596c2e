//! `tfshim guard accept`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Session, Status};
use crate::driver;
use crate::guard::risks::Risks;
use crate::guard::strict;
use crate::guard::versions::Versions;
use crate::run::journal::Journal;
use crate::ui;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Let strict mode apply this very plan, risks and all
    Accept {
        /// A saved plan
        plan: PathBuf,
    },
}

pub fn run(session: &Session, Command::Accept { plan }: Command) -> Result<Status> {
    let (ctx, binary) = (&session.ctx, session.binary()?);
    let path = session.file(&plan);
    ensure!(
        path.is_file(),
        "{} is not a saved plan; make one with: {} plan -out=FILE",
        ui::path(&path),
        binary.flavor.command()
    );
    let changes =
        Versions::in_use(ctx, &binary).changes_since_last_apply(&Journal::of(&ctx.paths, &session.state()?.key));
    let plan = ui::tolerate("the plan was not checked", driver::plan::read(ctx, &binary, &path));
    let risks = plan.map(|plan| Risks::of(&plan, !changes.is_empty()));
    strict::accept(ctx, &path)?;
    if session.json {
        ui::print_json(&json!({ "accepted": ui::path(&path), "risks": risks }))?;
    } else {
        if let Some(risks) = risks {
            crate::run::Notices::printing(|notices| risks.report(notices));
        }
        ui::print(format_args!("Accepted {}; a new plan will need accepting again", ui::path(&path)));
    }
    Ok(Status::Fine)
}
