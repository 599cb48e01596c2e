//! Brings what was created and not saved into the state, through Terraform's own import.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::run::{Notice, Unsaved};
use crate::terraform::address::{self, Address};
use crate::terraform::state::{self, Summary};
use crate::terraform::{Flavor, hcl, module};
use crate::{fs, ui};

const FILE_STEM: &str = "tfshim-recover";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Import<'a> {
    pub address: &'a str,
    pub id: &'a str,
}

/// What can be done about each object that was created.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Remedies<'a> {
    pub imports: Vec<Import<'a>>,
    /// Their addresses are taken by destroyed objects, and Terraform ignores an import until those are out of the state.
    pub remove_first: Vec<&'a str>,
    /// Terraform printed no ID.
    pub unnamed: Vec<&'a str>,
    /// Another object has the address, so one of the two is not needed.
    pub duplicates: Vec<Import<'a>>,
}

pub fn decide<'a>(unsaved: &'a Unsaved, state: &Summary) -> Remedies<'a> {
    let mut remedies = Remedies::default();
    for (address, ids) in &unsaved.created {
        let is_stale = unsaved.destroyed.contains_key(address);
        let mut is_taken = state.instances.contains_key(address) && !is_stale;
        // What was created last is what other resources refer to.
        for id in ids.iter().rev() {
            match id.as_deref() {
                None => remedies.unnamed.push(address),
                Some(id) if !state::is_real_id(id) || !is_safe_in_hcl(address) => remedies.unnamed.push(address),
                Some(id) if is_taken => remedies.duplicates.push(Import { address, id }),
                Some(id) => {
                    remedies.imports.push(Import { address, id });
                    remedies.remove_first.extend(is_stale.then_some(address.as_str()));
                    is_taken = true;
                }
            }
        }
    }
    remedies
}

fn is_safe_in_hcl(address: &str) -> bool {
    Address::parse(address).is_some() && !address.contains(char::is_control)
}

/// The addresses that import blocks name already. Terraform refuses a second block for one.
pub fn declared(dir: &Path, flavor: Flavor) -> BTreeSet<String> {
    let mut declared = BTreeSet::new();
    for file in module::config_files(dir, flavor) {
        let text = fs::read_text(&file, hcl::SIZE_LIMIT).ok().flatten().unwrap_or_default();
        for excerpt in hcl::excerpts(&text, &[("import", "to")]) {
            declared.extend(excerpt.block.body.get_attribute("to").map(|to| to.value.to_string().trim().to_owned()));
        }
    }
    declared
}

/// Makes a new file in `dir`, closed to other users as IDs can be secrets.
pub fn write(dir: &Path, imports: &[Import], state_label: &str) -> Result<PathBuf> {
    let write = || -> std::io::Result<PathBuf> {
        let mut staged = tempfile::Builder::new().prefix(fs::STAGED_PREFIX).tempfile_in(dir)?;
        staged.write_all(render(imports, state_label).as_bytes())?;
        staged.as_file().sync_all()?;
        let mut path = dir.join(format!("{FILE_STEM}.tf"));
        for number in 2.. {
            match staged.persist_noclobber(&path) {
                Ok(_) => break,
                Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => staged = refused.file,
                Err(refused) => return Err(refused.error),
            }
            path = dir.join(format!("{FILE_STEM}-{number}.tf"));
        }
        Ok(path)
    };
    write().with_context(|| format!("cannot write the import blocks in {}", ui::path(dir)))
}

/// Once nothing is left to import, names the files that were written for this state.
pub fn spent_files(dir: &Path, state_label: &str) -> Option<Notice> {
    let is_ours = |path: &PathBuf| {
        fs::file_name(path).starts_with(FILE_STEM)
            && fs::read_text(path, hcl::SIZE_LIMIT)
                .ok()
                .flatten()
                .is_some_and(|text| text.starts_with(&heading(state_label)))
    };
    let files: Vec<String> = fs::list(dir).into_iter().filter(is_ours).map(ui::quote).collect();
    let notice = Notice::note("the import blocks from `tfshim recover` are no longer needed");
    (!files.is_empty()).then(|| notice.with_remedy(format_args!("Delete them with: rm {}", files.join(" "))))
}

fn heading(state_label: &str) -> String {
    format!("# Written by `tfshim recover` for {} and no other state.\n", ui::inline(state_label))
}

fn render(imports: &[Import], state_label: &str) -> String {
    let mut text = heading(state_label) + "# Delete this file after the apply that imports these. Do not commit it.\n";
    for Import { address, id } in imports {
        text += &format!("\nimport {{\n  to = {address}\n  id = {}\n}}\n", address::quote(id));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terraform::state::Instance;

    #[test]
    fn only_one_object_is_imported_to_an_address_and_only_to_a_free_one() {
        let created = [
            ("t.free", vec![Some("1")]),
            ("t.n\n}", vec![Some("2")]),
            ("t.secret", vec![None]),
            ("t.stale", vec![Some("3")]),
            ("t.taken", vec![Some("4")]),
            ("t.twice", vec![Some("5"), Some("6")]),
        ];
        let owned = |ids: Vec<Option<&str>>| ids.into_iter().map(|id| id.map(str::to_owned)).collect();
        let unsaved = Unsaved {
            created: created.map(|(address, ids)| (address.to_owned(), owned(ids))).into(),
            destroyed: [("t.stale".to_owned(), None)].into(),
            ..Unsaved::default()
        };
        let held = ["t.stale", "t.taken"].map(|address| (address.to_owned(), Instance::default()));
        let import = |(address, id)| Import { address, id };
        let expected = Remedies {
            imports: [("t.free", "1"), ("t.stale", "3"), ("t.twice", "6")].map(import).into(),
            remove_first: vec!["t.stale"],
            unnamed: vec!["t.n\n}", "t.secret"],
            duplicates: [("t.taken", "4"), ("t.twice", "5")].map(import).into(),
        };
        assert_eq!(decide(&unsaved, &Summary { instances: held.into(), ..Summary::default() }), expected);
    }

    #[test]
    fn addresses_and_ids_stay_text_and_no_file_is_overwritten() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("tfshim-recover.tf"), "# mine").unwrap();
        let id = "${file(\"x\")} %{ if } \\\"\n}\nresource \"a\" \"b\" {";
        let address = address::compose("module.m[0]", "t", "n", &id.into());
        let path = write(dir.path(), &[Import { address: &address, id }], "label\nresource {").unwrap();

        assert_eq!(fs::file_name(&path), "tfshim-recover-2.tf");
        assert_eq!(std::fs::read_to_string(dir.path().join("tfshim-recover.tf")).unwrap(), "# mine");
        let body = hcl::parse(&std::fs::read_to_string(path).unwrap()).unwrap();
        let ids: Vec<_> =
            body.blocks().map(|block| hcl::constant(&block.body.get_attribute("id").unwrap().value)).collect();
        assert_eq!((body.len(), ids), (1, vec![Some(id.to_owned())]));
        assert_eq!(declared(dir.path(), Flavor::Terraform), [address].into());
    }
}
