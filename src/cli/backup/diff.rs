//! `tfshim backup diff`.

use anyhow::Result;

use super::{find, values};
use crate::backup::StateBackup;
use crate::cli::Session;
use crate::ledger::{Effect, Journal, Run, SnapshotId};
use crate::project::advice;
use crate::terraform::schema::Sensitivity;
use crate::terraform::state::Content;
use crate::terraform::state::diff::{Diff, Document};
use crate::ui::Style;
use crate::{driver, ui};

pub fn run(session: &Session, older: &str, newer: Option<&str>, with_values: bool) -> Result<()> {
    let ctx = &session.ctx;
    let (history, older) = find::snapshot(session, older)?;
    let newer = newer.map(|wanted| find::snapshot(session, wanted)).transpose()?;
    let before = Document::parse(&history.read(&older, &ctx.config)?)?;
    let after = match &newer {
        Some((history, id)) => Document::parse(&history.read(id, &ctx.config)?)?,
        None => current(session)?,
    };
    let schema = with_values.then(|| {
        let schema = session.binary().ok().and_then(|binary| driver::schema::sensitivity(ctx, &binary));
        schema.unwrap_or_else(|| {
            let init = advice::terraform(ctx, session.state_flavor(), "init");
            ui::note(format_args!(
                "values are hidden, because only the providers know which are sensitive; run: {init}"
            ));
            Sensitivity::default()
        })
    });
    let mut diff = Diff::between(&before, &after, schema.as_ref());
    let newer_state = match &newer {
        Some((history, _)) => history.state(),
        None => session.state()?.id,
    };
    if newer_state == history.state() {
        let runs = runs_between(&ctx.ledger.journal(&newer_state, None), &older, newer.as_ref().map(|(_, id)| id));
        let with = |effects: &[Effect]| {
            let all = runs.iter().flat_map(|run| run.changes.all());
            all.filter(|(_, effect)| effects.contains(effect)).map(|(address, _)| address).collect()
        };
        diff.correct(&after, &with(&[Effect::Replaced, Effect::Recreated]), &with(&[Effect::Updated]));
    }
    if session.json {
        return ui::print_json(&diff);
    }
    print(&lines(&diff).join("\n"));
    Ok(())
}

/// The runs whose work lies between two snapshots. None at all if a restore may have undone some.
fn runs_between(journal: &Journal, older: &SnapshotId, newer: Option<&SnapshotId>) -> Vec<Run> {
    let mut runs = journal.runs();
    runs.retain(|run| match (&run.before, &run.after) {
        (Some(before), Some(after)) => older <= before && before < after && newer.is_none_or(|newer| after <= newer),
        _ => false,
    });
    if runs.iter().any(|run| ["backup restore", "state push"].contains(&run.command.as_str())) {
        runs.clear();
    }
    runs
}

fn current(session: &Session) -> Result<Document> {
    let state = session.state()?;
    let bytes =
        StateBackup { ctx: &session.ctx, binary: &session.binary_for(&state)?, state: &state, command: "" }.fetch()?;
    match Content::read(&bytes[..])? {
        Content::Absent | Content::Empty => Ok(Document::empty()),
        Content::Torn(flaw) => {
            anyhow::bail!("{} {}", state.name, state.path().map_or_else(|| flaw.cause(), |path| flaw.explain(path)))
        }
        Content::Whole(_) => Document::parse(&bytes),
    }
}

/// Colours each line of a diff by its mark.
pub fn print(text: &str) {
    for line in text.lines() {
        let style = match line.split(' ').next() {
            Some("+") => Style::Good,
            Some("-" | "-/+") => Style::Bad,
            Some("~") => Style::Warn,
            _ => Style::Plain,
        };
        ui::print_spans(&[style.of(line)]);
    }
}

pub fn lines(diff: &Diff) -> Vec<String> {
    let mut lines: Vec<String> = diff.added.iter().map(|address| format!("+ {address}")).collect();
    lines.extend(diff.removed.iter().map(|address| format!("- {address}")));
    let is_unchanged =
        |address: &&String| diff.changed.binary_search_by(|changed| changed.address.cmp(address)).is_err();
    lines.extend(diff.replaced.iter().filter(is_unchanged).map(|address| format!("-/+ {address} (replaced)")));
    let mut updated = 0;
    for changed in &diff.changed {
        let (address, attributes) = (&changed.address, changed.attributes.join(", "));
        if diff.replaced.contains(address) {
            lines.push(format!("-/+ {address} (replaced): {attributes}"));
        } else {
            lines.push(format!("~ {address}: {attributes}"));
            updated += 1;
        }
        let Some(shown) = &changed.values else { continue };
        for name in &changed.attributes {
            match shown.get(name) {
                Some(pair) if ui::is_for_a_person() => {
                    lines.extend(values::changes(name, &pair.before, &pair.after).iter().map(|it| format!("    {it}")));
                }
                Some(pair) => lines.push(format!("    {name}: {} -> {}", pair.before, pair.after)),
                None => lines.push(format!("    {name}: (sensitive)")),
            }
        }
    }
    let replaced = if diff.replaced.is_empty() { String::new() } else { format!(", {} replaced", diff.replaced.len()) };
    lines.push(format!("{} added, {} removed, {updated} changed{replaced}", diff.added.len(), diff.removed.len()));
    lines.iter().map(|line| ui::inline(line).into_owned()).collect()
}
