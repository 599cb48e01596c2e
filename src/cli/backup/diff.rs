//! `tfshim backup diff`.

use anyhow::Result;

use super::find;
use crate::backup::StateBackup;
use crate::cli::Session;
use crate::terraform::schema::Sensitivity;
use crate::terraform::state::Content;
use crate::terraform::state::diff::{Diff, Document};
use crate::{driver, ui};

pub fn run(session: &Session, older: &str, newer: Option<&str>, with_values: bool) -> Result<()> {
    let ctx = &session.ctx;
    let load = |wanted: &str| {
        let (history, id) = find::snapshot(session, wanted)?;
        Document::parse(&history.read(&id, &ctx.config)?)
    };
    let before = load(older)?;
    let after = newer.map_or_else(|| current(session), load)?;
    let schema = with_values.then(|| {
        let schema = session.binary().ok().and_then(|binary| driver::schema::sensitivity(ctx, &binary));
        schema.unwrap_or_else(|| {
            ui::note("resources' values are hidden, because only the providers know which are sensitive; run: terraform init");
            Sensitivity::default()
        })
    });
    let diff = Diff::between(&before, &after, schema.as_ref());
    if session.json {
        return ui::print_json(&diff);
    }
    lines(&diff).iter().for_each(ui::print);
    Ok(())
}

fn current(session: &Session) -> Result<Document> {
    let state = session.state()?;
    let bytes =
        StateBackup { ctx: &session.ctx, binary: &session.binary_for(&state)?, state: &state, command: "" }.fetch()?;
    match Content::read(&bytes[..])? {
        Content::Absent | Content::Empty => Ok(Document::empty()),
        Content::Torn(flaw) => {
            anyhow::bail!("{} {}", state.label, state.path().map_or_else(|| flaw.cause(), |path| flaw.explain(path)))
        }
        Content::Whole(_) => Document::parse(&bytes),
    }
}

pub fn lines(diff: &Diff) -> Vec<String> {
    let mut lines: Vec<String> = diff.added.iter().map(|address| format!("+ {address}")).collect();
    lines.extend(diff.removed.iter().map(|address| format!("- {address}")));
    for changed in &diff.changed {
        lines.push(format!("~ {}: {}", changed.address, changed.attributes.join(", ")));
        let Some(values) = &changed.values else { continue };
        lines.extend(changed.attributes.iter().map(|name| match values.get(name) {
            Some(values) => format!("    {name}: {} -> {}", values.before, values.after),
            None => format!("    {name}: (sensitive)"),
        }));
    }
    lines.push(format!("{} added, {} removed, {} changed", diff.added.len(), diff.removed.len(), diff.changed.len()));
    lines.iter().map(|line| ui::inline(line).into_owned()).collect()
}
