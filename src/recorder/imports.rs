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
const UNUSED: &str = "unused";
const BEFORE_LABEL: &str = "# Written by `tfshim recover` for ";
const AFTER_LABEL: &str = " and no other state.";
const BEFORE_LINEAGE: &str = "# Its lineage is ";

/// The state that a file of import blocks is for.
pub struct Owner<'a> {
    pub label: &'a str,
    /// `None` if the state was not read, and empty if there is none yet.
    pub lineage: Option<&'a str>,
}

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

/// `surely_gone` are the addresses at which the state has the very object that was destroyed.
pub fn decide<'a>(unsaved: &'a Unsaved, state: &Summary, surely_gone: &[String]) -> Remedies<'a> {
    let mut remedies = Remedies::default();
    for (address, ids) in &unsaved.created {
        let is_stale = surely_gone.contains(address);
        if !is_stale && unsaved.destroyed.contains_key(address) {
            continue;
        }
        let mut is_taken = state.instances.contains_key(address) && !is_stale;
        // What was created last is what other resources refer to.
        // One that has the ID of the object in the state has replaced it, which neither an import nor a deletion mends.
        let held = state.instances.get(address).filter(|_| ids.len() == 1).map(|it| &it.id);
        for id in ids.iter().rev().filter(|id| id.is_none() || held != Some(id)) {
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
pub fn write(dir: &Path, imports: &[Import], owner: &Owner) -> Result<PathBuf> {
    let write = || -> std::io::Result<PathBuf> {
        let mut staged = tempfile::Builder::new().prefix(fs::STAGED_PREFIX).tempfile_in(dir)?;
        staged.write_all(render(imports, owner).as_bytes())?;
        fs::sync(staged.as_file())?;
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
    let own = written_files(dir).into_iter().filter(|file| file.label == ui::inline(state_label));
    let files: Vec<String> = own.map(|file| ui::quote(file.path)).collect();
    let notice = Notice::note("the import blocks from `tfshim recover` are no longer needed");
    (!files.is_empty()).then(|| notice.with_remedy(format_args!("Delete them with: rm {}", files.join(" "))))
}

/// The files that were written for another state than this one, each with the label of its own.
pub fn foreign_files(dir: &Path, state: &Owner) -> Vec<(PathBuf, String)> {
    let is_foreign = |file: &WrittenFile| {
        let lineages = file.lineage.as_deref().zip(state.lineage);
        file.label != ui::inline(state.label) || lineages.is_some_and(|(then, now)| then != ui::inline(now))
    };
    written_files(dir).into_iter().filter(is_foreign).map(|file| (file.path, file.label)).collect()
}

/// This state's files of import blocks, renamed so that Terraform does not read them: one import that fails would
/// fail every plan. They get their names back when this is dropped.
pub struct SetAside(Vec<PathBuf>);

impl SetAside {
    pub fn new(dirs: &[&Path], state_label: &str) -> Result<Self> {
        let mut aside = Self(Vec::new());
        for dir in dirs {
            for file in written_files(dir).into_iter().filter(|file| file.label == ui::inline(state_label)) {
                fs_err::rename(&file.path, file.path.with_added_extension(UNUSED))?;
                aside.0.push(file.path);
            }
        }
        Ok(aside)
    }

    /// They are not deleted, because someone may have put right IDs into them.
    pub fn for_good(mut self) -> Option<Notice> {
        let files = std::mem::take(&mut self.0);
        let file = files.first()?;
        let note = Notice::note(format_args!("the import blocks in {} are no longer needed", ui::path(file)));
        Some(note.with_remedy(format_args!("The file now ends in .{UNUSED}, and can be deleted.")))
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        for path in &self.0 {
            let _ = std::fs::rename(path.with_added_extension(UNUSED), path);
        }
    }
}

struct WrittenFile {
    path: PathBuf,
    label: String,
    lineage: Option<String>,
}

fn written_files(dir: &Path) -> Vec<WrittenFile> {
    let read = |path: PathBuf| {
        let text = fs::read_text(&path, hcl::SIZE_LIMIT).ok()??;
        let mut lines = text.lines();
        let label = lines.next()?.strip_prefix(BEFORE_LABEL)?.strip_suffix(AFTER_LABEL)?.to_owned();
        let lineage = lines.next().and_then(|line| line.strip_prefix(BEFORE_LINEAGE)).map(str::to_owned);
        Some(WrittenFile { path, label, lineage })
    };
    fs::list(dir).into_iter().filter(|path| is_named_as_ours(path)).filter_map(read).collect()
}

pub fn is_named_as_ours(path: &Path) -> bool {
    fs::file_name(path).starts_with(FILE_STEM) && fs::file_name(path).ends_with(".tf")
}

fn render(imports: &[Import], owner: &Owner) -> String {
    let mut text = format!("{BEFORE_LABEL}{}{AFTER_LABEL}\n", ui::inline(owner.label));
    if let Some(lineage) = owner.lineage.filter(|lineage| !lineage.is_empty()) {
        text += &format!("{BEFORE_LINEAGE}{}\n", ui::inline(lineage));
    }
    text += "# Delete this file after the apply that imports these. Do not commit it.\n";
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
        assert_eq!(
            decide(&unsaved, &Summary { instances: held.into(), ..Summary::default() }, &["t.stale".to_owned()]),
            expected
        );
    }

    #[test]
    fn a_file_is_foreign_to_a_state_with_another_address_or_lineage() {
        for (written_with, label, lineage, is_foreign) in [
            ("one", "prod", Some("one"), false),
            ("one", "prod", None, false),
            ("", "prod", Some("one"), false),
            ("one", "staging", Some("one"), true),
            ("one", "prod", Some("two"), true),
            ("one", "prod", Some(""), true),
        ] {
            let dir = tempfile::tempdir().unwrap();
            write(dir.path(), &[], &Owner { label: "prod", lineage: Some(written_with) }).unwrap();
            let foreign = foreign_files(dir.path(), &Owner { label, lineage });
            assert_eq!(!foreign.is_empty(), is_foreign, "{written_with} {label} {lineage:?}");
        }
    }

    #[test]
    fn addresses_and_ids_stay_text_and_no_file_is_overwritten() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("tfshim-recover.tf"), "# mine").unwrap();
        let id = "${file(\"x\")} %{ if } \\\"\n}\nresource \"a\" \"b\" {";
        let address = address::compose("module.m[0]", "t", "n", &id.into());
        let path = write(
            dir.path(),
            &[Import { address: &address, id }],
            &Owner { label: "label\nresource {", lineage: Some("\n{") },
        )
        .unwrap();

        assert_eq!(fs::file_name(&path), "tfshim-recover-2.tf");
        assert_eq!(std::fs::read_to_string(dir.path().join("tfshim-recover.tf")).unwrap(), "# mine");
        let body = hcl::parse(&std::fs::read_to_string(path).unwrap()).unwrap();
        let ids: Vec<_> =
            body.blocks().map(|block| hcl::constant(&block.body.get_attribute("id").unwrap().value)).collect();
        assert_eq!((body.len(), ids), (1, vec![Some(id.to_owned())]));
        assert_eq!(declared(dir.path(), Flavor::Terraform), [address].into());
    }
}
