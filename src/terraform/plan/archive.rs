//! The plan file itself. Its format is internal, so anything unfamiliar is an error, which sends the
//! caller to `show -json`.

use std::io::{BufReader, Read, Seek};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::wire::{Field, fields};
use super::{Action, Change, Plan, SIZE_LIMIT};
use crate::terraform::address;
use crate::terraform::state::Summary;

/// Unchanged from Terraform 0.12 to 1.15, and in OpenTofu.
const FORMAT: u64 = 3;

impl Plan {
    pub fn from_archive(file: impl Read + Seek) -> Result<Self> {
        let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
        let mut plan = Self::from_message(&message(&mut archive)?)?;
        if let Ok(previous) = archive.by_name("tfstate-prev") {
            plan.knows_drift = true;
            if plan.changes.iter().any(|change| change.action == Action::Create) {
                plan.find_vanished(&Summary::read(previous.take(SIZE_LIMIT))?);
            }
        }
        Ok(plan)
    }

    pub fn from_message(message: &[u8]) -> Result<Self> {
        let (mut plan, mut format) = (Self::default(), 0);
        for field in fields(message)? {
            match field {
                (1, Field::Number(version)) => format = version,
                (3, Field::Bytes(change)) => plan.add(change)?,
                (5, _) => plan.is_targeted = true,
                (17, Field::Number(mode)) => plan.is_destroy = mode == 1,
                _ => {}
            }
        }
        ensure!(format == FORMAT, "unknown plan format {format}");
        Ok(plan.sorted())
    }

    fn add(&mut self, message: &[u8]) -> Result<()> {
        let text = |bytes| std::str::from_utf8(bytes);
        let mut change = Change::new(String::new(), Action::Create);
        let (mut action, mut previous, mut is_deposed) = (0, "", false);
        // Before 1.1 an address is stored in parts.
        let (mut module, mut is_data, mut kind, mut name, mut key) = ("", false, "", "", Value::Null);
        for field in fields(message)? {
            match field {
                (1, Field::Bytes(bytes)) => module = text(bytes)?,
                (2, Field::Number(mode)) => is_data = mode != 0,
                (3, Field::Bytes(bytes)) => kind = text(bytes)?,
                (4, Field::Bytes(bytes)) => name = text(bytes)?,
                (5, Field::Bytes(bytes)) => key = text(bytes)?.into(),
                (6, Field::Number(index)) => key = index.into(),
                (7, Field::Bytes(bytes)) => is_deposed = !bytes.is_empty(),
                (9, Field::Bytes(bytes)) => {
                    if let Some((1, Field::Number(number))) = fields(bytes)?.first() {
                        action = *number;
                    }
                }
                (11, Field::Bytes(path)) => change.forced_by.extend(first_attribute(path)?),
                (12, Field::Number(reason)) => change.is_requested = reason == 1 || reason == 2,
                (13, Field::Bytes(bytes)) => change.address = text(bytes)?.to_owned(),
                (14, Field::Bytes(bytes)) => previous = text(bytes)?,
                _ => {}
            }
        }
        if change.address.is_empty() {
            ensure!(!kind.is_empty(), "a change has no address");
            change.address = address::compose(module, kind, name, &key);
        }
        if is_data || is_deposed || address::is_data(&change.address) {
            return Ok(());
        }
        if !previous.is_empty() && previous != change.address {
            self.moved.insert(previous.to_owned());
        }
        change.action = match action {
            0 | 2 => return Ok(()),
            1 => Action::Create,
            3 => Action::Update,
            5 => Action::Delete,
            6 | 7 => Action::Replace,
            8 => Action::Forget,
            _ => bail!("unknown action {action}"),
        };
        self.changes.push(change);
        Ok(())
    }
}

/// The type and settings of the backend that applying this plan writes to.
pub fn backend(file: impl Read + Seek) -> Result<(String, Value)> {
    let message = message(&mut zip::ZipArchive::new(BufReader::new(file))?)?;
    let backend = part(&message, 13)?;
    let mut decoder = rmp_serde::Deserializer::from_read_ref(part(part(backend, 2)?, 1)?);
    decoder.set_max_depth(32);
    let settings = Value::deserialize(&mut decoder).ok().context("unknown backend settings")?;
    Ok((std::str::from_utf8(part(backend, 1)?)?.to_owned(), settings))
}

fn message(archive: &mut zip::ZipArchive<impl Read + Seek>) -> Result<Vec<u8>> {
    let (entry, mut message) = (archive.by_name("tfplan")?, Vec::new());
    ensure!(entry.size() <= SIZE_LIMIT, "the plan is larger than {}", crate::ui::size(SIZE_LIMIT));
    entry.take(SIZE_LIMIT).read_to_end(&mut message)?;
    Ok(message)
}

fn part(message: &[u8], wanted: u64) -> Result<&[u8]> {
    let found = fields(message)?.into_iter().find_map(|field| match field {
        (number, Field::Bytes(bytes)) if number == wanted => Some(bytes),
        _ => None,
    });
    found.context("a part of the plan is missing")
}

/// The attribute that a path starts at. Later steps may be map keys, which are values.
fn first_attribute(path: &[u8]) -> Result<Option<String>> {
    let Some((_, Field::Bytes(step))) = fields(path)?.first().copied() else { return Ok(None) };
    match fields(step)?.first() {
        Some((1, Field::Bytes(name))) => Ok(Some(std::str::from_utf8(name)?.to_owned())),
        _ => Ok(None),
    }
}
