//! Keeps the file of `recover --write` from being applied to another state than the one it was written for.

use anyhow::{Result, bail};

use super::imports::{self, Owner};
use crate::run::{Facts, Notice, Notices, Observer};
use crate::terraform::Subcommand;
use crate::ui;

pub struct ImportCheck<'a>(pub &'a Facts<'a>);

impl Observer for ImportCheck<'_> {
    fn check(&mut self, notices: &mut Notices) -> Result<()> {
        let Facts { ctx, call, state, before, .. } = self.0;
        if (!call.applies() && call.command != Subcommand::Plan) || call.destroys() {
            return Ok(());
        }
        let lineage = before.summary_or_nothing().map(|held| held.lineage.as_str());
        let files = imports::foreign_files(ctx.project_dir(), &Owner { label: &state.label, lineage });
        let Some((path, owner)) = files.first() else { return Ok(()) };
        let owner = if *owner == state.label { "another state at this address" } else { owner };
        let problem = format!("{} was written for {}, and this is {}", ui::path(path), ui::inline(owner), state.label);
        let remedy = format!(
            "It would import that state's resources into this one. Go back to that state, or run: rm {}",
            Vec::from_iter(files.iter().map(|(path, _)| ui::quote(path))).join(" ")
        );
        if call.applies() && self.0.is_guarded() {
            bail!("{problem}\n{remedy}");
        }
        notices.push(Notice::warning(problem).with_remedy(remedy));
        Ok(())
    }
}
