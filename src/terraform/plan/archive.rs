//! The plan file itself. Its format is internal, so anything unfamiliar is an error, which sends the
//! caller to `show -json`.

use std::io::{BufReader, Read, Seek};

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use prost::bytes::Bytes;
use rmpv::ValueRef;
use serde::Deserialize;
use serde_json::Value;

use super::{Action, Change, Fingerprint, Plan, SIZE_LIMIT, wire};
use crate::terraform::address::{self, Quoting};
use crate::terraform::state::Summary;

/// Unchanged from Terraform 0.12 to 1.15, and in OpenTofu.
pub(super) const FORMAT: u64 = 3;
const DEPTH_LIMIT: usize = 128;

const DESTROY_MODE: u64 = 1;
const REFRESH_ONLY_MODE: u64 = 2;
const TAINTED_REASON: u64 = 1;
const REQUESTED_REASON: u64 = 2;
const TRIGGERED_REASON: u64 = 9;

impl Plan {
    pub fn from_archive(file: impl Read + Seek) -> Result<Self> {
        let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
        let mut plan = Self::from_message(message(&mut archive)?)?;
        let has = |plan: &Self, action| plan.changes.iter().any(|change| change.action == action);
        plan.knows_drift = archive.index_for_name("tfstate-prev").is_some();
        if plan.knows_drift && has(&plan, Action::Create) {
            plan.find_vanished(&Summary::read(archive.by_name("tfstate-prev")?.take(SIZE_LIMIT))?);
        }
        // Plans from before 0.15.4 give no reason for a replacement, but their state tells what is tainted.
        if !plan.knows_drift
            && has(&plan, Action::Replace)
            && let Ok(state) = archive.by_name("tfstate")
        {
            let state = Summary::read(state.take(SIZE_LIMIT))?;
            for change in &mut plan.changes {
                change.is_tainted |= state.instances.get(&change.address).is_some_and(|old| old.is_tainted);
                change.is_requested |= change.is_tainted;
            }
        }
        Ok(plan)
    }

    pub fn from_message(message: impl Into<Bytes>) -> Result<Self> {
        let stored = wire::Plan::decode(message.into())?;
        ensure!(stored.format == FORMAT, "unknown plan format {}", stored.format);
        let quoting = Quoting::of(&stored.terraform_version);
        let mut plan = Self {
            targets: stored.targets.iter().map(|target| quoting.normalize(target).into_owned()).collect(),
            is_destroy: stored.mode == DESTROY_MODE,
            is_refresh_only: stored.mode == REFRESH_ONLY_MODE,
            is_targeted: !stored.targets.is_empty() || !stored.excluded.is_empty(),
            ..Self::default()
        };
        for change in stored.changes {
            plan.add(change, quoting)?;
        }
        Ok(plan.sorted())
    }

    fn add(&mut self, stored: wire::InstanceChange, quoting: Quoting) -> Result<()> {
        let address = stored.full_address(quoting)?;
        if stored.is_data || address::is_data(&address) {
            return Ok(());
        }
        if !stored.deposed_key.is_empty() {
            self.deposed.insert(address);
            return Ok(());
        }
        let previous_address = quoting.normalize(&stored.previous_address);
        if !previous_address.is_empty() && previous_address != address {
            self.moved.insert(previous_address.into_owned());
        }
        let wire::Change { action: code, values } = stored.change.unwrap_or_default();
        let action = match code {
            wire::NO_OP | wire::READ => return Ok(()),
            wire::CREATE => Action::Create,
            wire::UPDATE => Action::Update,
            wire::DELETE => Action::Delete,
            wire::DELETE_THEN_CREATE | wire::CREATE_THEN_DELETE => Action::Replace,
            wire::CREATE_THEN_FORGET | wire::FORGET_THEN_CREATE => Action::Replace,
            wire::FORGET => Action::Forget,
            _ => bail!("unknown action {code}"),
        };
        let first_steps = stored.forced_by.into_iter().filter_map(|path| path.steps.into_iter().next());
        let mut change = Change {
            forced_by: first_steps.filter_map(|step| step.attribute).collect(),
            is_requested: matches!(stored.reason, TAINTED_REASON | REQUESTED_REASON),
            is_tainted: stored.reason == TAINTED_REASON,
            is_triggered: stored.reason == TRIGGERED_REASON,
            creates_first: matches!(code, wire::CREATE_THEN_DELETE | wire::CREATE_THEN_FORGET),
            keeps_old: matches!(code, wire::CREATE_THEN_FORGET | wire::FORGET_THEN_CREATE),
            ..Change::new(address, action)
        };
        read_values(&mut change, &values);
        self.changes.push(change);
        Ok(())
    }
}

impl wire::InstanceChange {
    pub(super) fn full_address(&self, quoting: Quoting) -> Result<String> {
        if !self.address.is_empty() {
            return Ok(quoting.normalize(&self.address).into_owned());
        }
        ensure!(!self.kind.is_empty(), "a change has no address");
        let key = self.key.as_deref().map_or(self.index.into(), Value::from);
        Ok(address::compose(&quoting.normalize(&self.module), &self.kind, &self.name, &key))
    }
}

/// The type and settings of the backend that applying this plan writes to.
pub fn backend(file: impl Read + Seek) -> Result<(String, Value)> {
    let message = message(&mut zip::ZipArchive::new(BufReader::new(file))?)?;
    let backend = wire::PlanBackend::decode(Bytes::from(message))?.backend.context("the plan names no backend")?;
    let packed = backend.settings.unwrap_or_default().msgpack;
    let mut decoder = rmp_serde::Deserializer::from_read_ref(&packed);
    decoder.set_max_depth(32);
    let settings = Value::deserialize(&mut decoder).ok().context("unknown backend settings")?;
    Ok((backend.kind, settings))
}

/// The state that the plan started from. Plans from before 0.15.4 do not hold it.
pub fn prior_state(file: impl Read + Seek) -> Result<Summary> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
    let mut read = |name| Summary::read(archive.by_name(name)?.take(SIZE_LIMIT));
    let unrefreshed = read("tfstate-prev")?;
    // Only the refreshed state has the lineage and the serial.
    let Summary { lineage, serial, .. } = read("tfstate")?;
    Ok(Summary { lineage, serial, ..unrefreshed })
}

fn message(archive: &mut zip::ZipArchive<impl Read + Seek>) -> Result<Vec<u8>> {
    let (entry, mut message) = (archive.by_name("tfplan")?, Vec::new());
    ensure!(entry.size() <= SIZE_LIMIT, "the plan is larger than {}", crate::ui::size(SIZE_LIMIT));
    entry.take(SIZE_LIMIT).read_to_end(&mut message)?;
    Ok(message)
}

fn read_values(change: &mut Change, values: &[wire::Packed]) {
    match (change.action, values) {
        (Action::Create | Action::Delete, [only]) => {
            for (name, value) in &attributes(only) {
                change.note_attribute(text(name));
                change.fingerprint.begin(text(name), false);
                add_leaves(&mut change.fingerprint, "", value);
            }
        }
        (action, [before, after]) if action == Action::Replace || change.takes_rewrites() => {
            let after = if change.takes_rewrites() { attributes(after) } else { Vec::new() };
            // Both sides have every attribute of the schema, in order of name.
            let mut after = after.iter();
            for (name, old) in &attributes(before) {
                change.note_attribute(text(name));
                if let Some((_, new)) = after.next().filter(|(other, _)| other == name)
                    && !matches!(old, ValueRef::Array(_) | ValueRef::Map(_))
                {
                    change.note_rewrite(text(name), [old, new], |marks, value| add_leaves(marks, "", value));
                }
            }
        }
        _ => {}
    }
}

fn attributes(object: &wire::Packed) -> Vec<(ValueRef<'_>, ValueRef<'_>)> {
    match rmpv::decode::read_value_ref_with_max_depth(&mut &object.msgpack[..], DEPTH_LIMIT) {
        Ok(ValueRef::Map(attributes)) => attributes,
        _ => Vec::new(),
    }
}

fn add_leaves(fingerprint: &mut Fingerprint, key: &str, value: &ValueRef) {
    match value {
        ValueRef::Array(items) => items.iter().for_each(|item| add_leaves(fingerprint, key, item)),
        ValueRef::Map(members) => members.iter().for_each(|(key, member)| add_leaves(fingerprint, text(key), member)),
        // How Terraform stores what is known only after the apply.
        ValueRef::Ext(..) => fingerprint.add_unknown(),
        ValueRef::String(_) if !text(value).is_empty() => fingerprint.add((key, text(value))),
        ValueRef::Boolean(true) => fingerprint.add(key),
        ValueRef::Integer(number) if number.as_u64() != Some(0) => fingerprint.add((key, number.to_string())),
        ValueRef::F64(number) => fingerprint.add((key, number.to_bits())),
        _ => {}
    }
}

fn text<'a>(value: &'a ValueRef) -> &'a str {
    match value {
        ValueRef::String(text) => text.as_str().unwrap_or_default(),
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_kept_objects_and_deposed_ones_are_read() {
        let change = |address: &str, action, deposed_key: &str| wire::InstanceChange {
            address: address.to_owned(),
            deposed_key: deposed_key.to_owned(),
            change: Some(wire::Change { action, values: Vec::new() }),
            ..Default::default()
        };
        let changes = vec![
            change("t.a", wire::CREATE_THEN_FORGET, ""),
            change("t.b", wire::FORGET_THEN_CREATE, ""),
            change("t.c", wire::DELETE, "1a2b3c4d"),
        ];
        let (targets, terraform_version) = (vec![r#"t.d["${x}"]"#.to_owned()], "1.2.9".to_owned());
        let stored = wire::Plan { format: FORMAT, changes, targets, terraform_version, ..Default::default() };
        let plan = Plan::from_message(stored.encode_to_vec()).unwrap();

        assert_eq!(plan.targets, [r#"t.d["$${x}"]"#]);
        let facts: Vec<_> = plan.changes.iter().map(|it| (it.action, it.keeps_old, it.creates_first)).collect();
        assert_eq!(facts, [(Action::Replace, true, true), (Action::Replace, true, false)]);
        assert_eq!(plan.steps().map(|(address, _)| address).collect::<Vec<_>>(), ["t.a", "t.b", "t.c"]);
    }
}
