//! What `recover --adopt` says of an adoption.

use super::report::{self, Commands, listing, with_id};
use crate::adopt::{Adopted, Adoption, Left, Reason};
use crate::run::at_most;
use crate::run::{Notice, Unsaved};
use crate::terraform::plan::Action;
use crate::terraform::state::is_real_id;
use crate::ui;

/// Of the next plan's changes, more than this are only counted. What it destroys is always named.
const CHANGES_SHOWN: usize = 10;

/// The line of progress for one plan.
pub fn round(number: usize, on_trial: usize, adopted: usize) -> String {
    match (number, on_trial) {
        (1, _) => "plan 1: finding what the state lacks".to_owned(),
        (_, 0) => format!("plan {number}: checking the result ({adopted} adopted so far)"),
        _ => format!("plan {number}: reading back {} ({adopted} adopted so far)", ui::count(on_trial, "resource")),
    }
}

/// Paragraphs, for before the question.
pub fn changes(adoption: &Adoption) -> Vec<String> {
    let adopted = |Adopted { address, id, unread_secrets, .. }: &Adopted| {
        let line = id.as_ref().map_or_else(|| address.clone(), |id| format!("{address}  {id}"));
        match &unread_secrets[..] {
            [] => line,
            names => format!("{line}  (its provider cannot read back: {})", names.join(", ")),
        }
    };
    let left = |left: &Left| format!("{}: {}", name(left), left.reason);
    let paragraphs = [
        listing("Adopted in a private copy of the state:", adoption.adopted.iter().map(adopted)),
        listing("Tainted, because their provisioners did not finish:", &adoption.tainted),
        listing("Replaced already, so the old object is kept for the next apply to destroy:", &adoption.deposed),
        listing("Destroyed, and taken out of the state:", &adoption.removed),
        listing("Destroyed once, but left in the state, because an object there may be alive:", &adoption.kept),
        listing("Not adopted:", adoption.left.iter().map(left)),
        Some(next_plan(&adoption.next_plan)),
    ];
    paragraphs.into_iter().flatten().collect()
}

/// For when a file has been written since the kill. An object gets today's value wherever its provider reads none.
pub fn changed_configuration(file: &std::path::Path, adopted: &[Adopted]) -> Notice {
    let unread = adopted.iter().filter(|it| it.is_from_configuration);
    Notice::warning(format_args!(
        "{} has changed since the killed apply, and what no provider reads back is stored with today's values",
        ui::path(file)
    ))
    .with_evidence(unread.map(|it| format!("-replace={}", ui::quote(&it.address))))
    .with_remedy("No plan will show such an edit. Undo it and run this again, or give the next apply -replace for what it touched.")
}

fn next_plan(changes: &[(Action, String)]) -> String {
    let count = |actions: &[Action]| changes.iter().filter(|(action, _)| actions.contains(action)).count();
    let heading = format!(
        "The next plan has {} to add, {} to change, {} to destroy:",
        count(&[Action::Create, Action::Replace]),
        count(&[Action::Update]),
        count(&[Action::Delete, Action::Replace]),
    );
    let (losses, others): (Vec<_>, Vec<_>) =
        changes.iter().partition(|(action, _)| matches!(action, Action::Delete | Action::Replace));
    let line = |(action, address): &(Action, String)| format!("{:7}  {address}", action.verb());
    let lines = losses.into_iter().map(line).chain(at_most(CHANGES_SHOWN, others.into_iter().map(line), || None));
    listing(&heading, lines).unwrap_or_else(|| "The next plan changes no resource.".to_owned())
}

/// Paragraphs on what is left.
pub fn next_steps(left: &[Left], unsaved: &Unsaved, commands: &Commands) -> Vec<String> {
    let (safe, open): (Vec<&Left>, Vec<&Left>) = left.iter().partition(|left| left.is_safe_to_repeat);
    let with = |reasons: fn(&Reason) -> bool| open.iter().copied().filter(move |left| reasons(&left.reason));
    let import = |Left { address, id, reason, is_id_untried, .. }: &Left| {
        let import = commands.import(address, id.as_deref().filter(|_| *is_id_untried));
        match reason {
            Reason::Provisioning => format!("{import} && {}", commands.terraform("taint", &ui::quote(address))),
            _ => import,
        }
    };
    let is_any_replaced = open.iter().any(|left| matches!(left.reason, Reason::Replaced(_)));
    let paragraphs = [
        listing("Safe to create again, which the next apply does:", safe.iter().map(|left| &left.address)),
        listing(
            "Look for each of these. If it exists, delete it, or import it by the ID that its provider's manual asks for:",
            with(may_exist).filter(|left| !left.is_address_taken && !left.has_no_import).map(import),
        ),
        listing(
            "The state has an object at each of these addresses; keep that one. Look for a second, and delete it:",
            with(may_exist).filter(|left| left.is_address_taken).map(name),
        ),
        listing(
            "These cannot be imported, so the next apply creates them again. Delete any that exists, and check what uses its values:",
            with(may_exist).filter(|left| !left.is_address_taken && left.has_no_import).map(name),
        ),
        listing(
            "One that would be replaced may only lack a value of another. Once that is imported, run:",
            (is_any_replaced && open.len() > 1).then(|| commands.recover("--adopt")),
        ),
        listing(
            "Each of these may be a duplicate of what the state has. Delete the one that you do not need:",
            with(Reason::is_duplicate).map(name),
        ),
        listing(
            "No block makes these any more. Check the variables, or put their blocks back, and run this again; or delete them:",
            with(|reason| *reason == Reason::NoBlock).map(name),
        ),
        listing(
            "For those that were not targeted, run this again without that option:",
            with(|reason| *reason == Reason::NotTargeted).next().map(|_| commands.recover("--adopt")),
        ),
        report::gaps(unsaved),
        commands.for_gaps(unsaved),
        commands.to_dismiss(unsaved),
    ];
    paragraphs.into_iter().flatten().collect()
}

fn may_exist(reason: &Reason) -> bool {
    !reason.is_duplicate() && !matches!(reason, Reason::NoBlock | Reason::NotTargeted)
}

fn name(left: &Left) -> String {
    match left.id.as_deref().filter(|id| is_real_id(id)) {
        Some(id) => with_id(&left.address, Some(id)),
        None => left.address.clone(),
    }
}
