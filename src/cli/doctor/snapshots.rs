//! The snapshots: where their key is, whether they read back, and whether any is kept against the settings.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Level, Report};
use crate::backup::default_key::{self, Place, Presence};
use crate::backup::keychain::Unavailable;
use crate::backup::keys;
use crate::backup::keys::Identities;
use crate::backup::{Damaged, Encryption, History, NoKey, Reader, is_encrypted};
use crate::cli::Session;
use crate::config::RECIPIENTS;
use crate::context::Context;
use crate::ledger::SnapshotId;
use crate::{providers, ui};

pub fn key(session: &Session, report: &mut Report) {
    let ctx = &session.ctx;
    let source = ctx.config.source(RECIPIENTS);
    match (Encryption::of(&ctx.config), &ctx.config.backups.identity) {
        (Encryption::Off, _) => report.add(
            Level::Note,
            format!("snapshots are stored in clear, because backups.recipients is empty ({source})"),
            "tfshim backup encrypt",
        ),
        (Encryption::Configured(recipients), Some(identity))
            if keys::public_keys(identity).is_ok_and(|own| !own.iter().any(|key| recipients.contains(key))) =>
        {
            let message = format!(
                "{} is the key of none of backups.recipients ({source}), so it opens no new snapshot",
                ui::path(identity)
            );
            report.add(
                Level::Problem,
                message,
                format!("add its public key to backups.recipients: age-keygen -y {}", ui::quote(identity)),
            );
        }
        (Encryption::Configured(_), Some(identity)) => {
            report.ok(format!(
                "snapshots are encrypted as you set; the key is in {}{}",
                ui::path(identity),
                proof(ctx)
            ));
        }
        (Encryption::Configured(_), None) => {
            report.ok(format!("snapshots are encrypted to backups.recipients ({source})"));
        }
        (Encryption::DefaultKey, _) => return default_key_is_here(ctx, report),
    }
    for (file, _) in default_key::secrets_in_files(&ctx.paths).iter().filter(|(it, _)| it.starts_with(&ctx.paths.data))
    {
        let (file, data) = (ui::path(file), ui::path(&ctx.paths.data));
        let message = format!("the default key is still in {data}, so whoever can read that opens earlier snapshots");
        report.add(Level::Note, message, format!("move {file} to a safe place"));
    }
}

/// A key that is gone is reported by `integrity`, which knows how many snapshots that affects.
fn default_key_is_here(ctx: &Context, report: &mut Report) {
    let Some((key, presence)) = default_key::current(&ctx.paths) else {
        return report.ok("snapshots are encrypted, to a key that the next one will make");
    };
    let place = key.place(&ctx.paths);
    if let Presence::Unknown(cause) = presence {
        let message = format!("snapshots are encrypted, but their key could not be found in {place}: {cause}");
        let mut fix = cause.fix().to_owned();
        // A session without a keychain cannot tell whether the machine still has one.
        if cause == Unavailable::Absent {
            let list = ui::path(&default_key::list_file(&ctx.paths));
            fix += &format!("; if the keychain is gone for good, delete {list} to get a new key");
        }
        return report.add(Level::Note, message, fix);
    }
    let message = format!("snapshots are encrypted; the key is in {place}{}", proof(ctx));
    if matches!(&place, Place::File(path) if path.starts_with(&ctx.paths.data)) {
        let message = format!(
            "{message}\nwhoever can read {} has both, so only backups.recipients protects them",
            ui::path(&ctx.paths.data)
        );
        report.add(Level::Note, message, "set backups.recipients to a key whose secret half is kept elsewhere");
    } else {
        report.ok(message);
    }
}

/// Words to add if the newest snapshot of all is encrypted and reads back whole.
fn proof(ctx: &Context) -> String {
    let histories = History::all(&ctx.paths);
    let newest = histories.iter().filter_map(|history| Some((history.ids().pop()?, history)));
    let decrypts = |(id, history): &(SnapshotId, &History)| {
        let reader = history.reader(&ctx.config);
        reader.object(id).is_ok_and(is_encrypted) && reader.verify(id).is_ok()
    };
    let proven = newest.max_by(|a, b| a.0.cmp(&b.0)).filter(decrypts);
    proven.map(|(id, _)| format!("; the newest snapshot, {id}, decrypts")).unwrap_or_default()
}

pub fn integrity(session: &Session, report: &mut Report) {
    let ctx = &session.ctx;
    let identities = Rc::new(Identities::new(&ctx.paths, &ctx.config));
    let mut whole = 0;
    // By the cause and its fix, so that one missing key is reported once.
    let mut unopened: BTreeMap<(String, &str), usize> = BTreeMap::new();
    for history in &History::all(&ctx.paths) {
        let reader = Reader::new(history, identities.clone());
        for id in history.ids() {
            match reader.verify(&id).map_err(anyhow::Error::downcast::<NoKey>) {
                Ok(()) => whole += 1,
                Err(Ok(NoKey { cause, fix })) => *unopened.entry((cause, fix)).or_default() += 1,
                Err(Err(error)) => {
                    let fix = if error.is::<Damaged>() { "tfshim backup prune --damaged" } else { "check that file" };
                    report.add(Level::Problem, format!("{error:#}"), fix);
                }
            }
        }
    }
    for ((cause, fix), count) in unopened {
        let snapshots = ui::count(count, "snapshot");
        match lost_key(ctx) {
            Some(place) => {
                let message = format!("a key is gone from {place}, and {snapshots} cannot be read without it");
                // Once a new key has taken its place, backups work again and only the past is affected.
                let is_replaced =
                    Encryption::of(&ctx.config) != Encryption::DefaultKey || default_key::current(&ctx.paths).is_some();
                report.add(if is_replaced { Level::Note } else { Level::Problem }, message, fix);
            }
            None => report.add(Level::Note, format!("{snapshots} could not be checked: {cause}"), fix),
        }
    }
    for damaged in providers::health::store(ctx).damaged {
        report.add(Level::Problem, format!("the provider store has damage in {damaged}"), "tfshim providers prune");
    }
    report
        .otherwise(format!("{} read back whole, and the provider store shows no damage", ui::count(whole, "snapshot")));
}

/// Where a default key was that is now gone. `None` too while the keychain cannot say.
fn lost_key(ctx: &Context) -> Option<Place> {
    let keys = default_key::all(&ctx.paths);
    let presences: Vec<Presence> = keys.iter().map(|key| key.presence(&ctx.paths)).collect();
    if presences.iter().any(|presence| matches!(presence, Presence::Unknown(_))) {
        return None;
    }
    keys.into_iter().zip(presences).find(|(_, presence)| *presence == Presence::Gone).map(|(key, _)| key.kept_in)
}

/// Copies that the settings of their own project do not want.
pub fn copies(session: &Session, report: &mut Report) {
    let ctx = &session.ctx;
    let (mut clear, mut remote) = (0, Vec::new());
    for history in History::all_with_released(&ctx.paths) {
        if let Some(state) = history.unwanted_remote_state(ctx) {
            remote.push(format!("\n  {}  ({})", ui::inline(&state), ui::count(history.ids().len(), "snapshot")));
        } else if history.has_clear_copy() && !history.settings(ctx).has_empty_recipients() {
            clear += history.count_clear();
        }
    }
    if !remote.is_empty() {
        let message = format!("backups.remote is false, but copies of remote state are left:{}", remote.concat());
        report.add(Level::Problem, message, ctx.tfshim("backup purge --remote"));
    }
    if clear > 0 {
        let verb = if clear == 1 { "is" } else { "are" };
        let message = format!("{} {verb} still stored in clear", ui::count(clear, "snapshot"));
        report.add(Level::Problem, message, "tfshim backup encrypt");
    }
}
