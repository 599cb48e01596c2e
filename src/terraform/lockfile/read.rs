//! Reads a lock file by the rules of `init`. What `init` rejects is an error here too, unless it has
//! one safe reading: then that reading is returned, and the fault is noted.

use anyhow::{Context, Result, bail, ensure};
use hcl_edit::expr::Expression;
use hcl_edit::structure::{Block, Structure};

use super::{Address, Constraints, Entry, LockFile, Release, default_host, is_plain};
use crate::fs::{self, Stray};
use crate::terraform::{Flavor, hcl};

const BUILT_IN: (&str, &str) = ("terraform.io", "builtin");

impl LockFile {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut file = Self::parse(&fs::decode(bytes))?;
        if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(bytes)
            && encoding != encoding_rs::UTF_8
        {
            file.faults.insert(0, format!("it is saved as {}, not UTF-8", encoding.name()));
        }
        Ok(file)
    }

    /// Parses text that `fs::decode` has cleaned.
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(!text.contains('\0'), "it holds NUL bytes, as after a crash, or as UTF-16 without a byte order mark");
        let has_lone_cr = text.contains('\r');
        let text = text.replace('\r', "\n");
        // In a comment a stray character does no harm, so it is blamed only for an error.
        let mut file = match (Self::parse_lines(&text), first_stray(&text)) {
            (Err(_), Some((line, stray))) => {
                let fault = format!("line {line} has {}", stray.name);
                ensure!(stray.meant.is_some(), fault);
                let mut file = Self::parse_lines(&as_meant(&text))?;
                file.faults.insert(0, fault);
                file
            }
            (parsed, _) => parsed?,
        };
        if has_lone_cr {
            file.faults.insert(0, "it has CR-only line ends".to_owned());
        }
        Ok(file)
    }

    fn parse_lines(text: &str) -> Result<Self> {
        let flavor = [Flavor::Terraform, Flavor::Tofu]
            .into_iter()
            .find(|flavor| text.lines().take(2).any(|line| line.contains(&format!("\"{} init\"", flavor.command()))));
        let mut file = Self { is_tofus: flavor == Some(Flavor::Tofu), ..Self::default() };
        let Some(sides) = sides_of_conflict(text) else {
            file.add_blocks(text, flavor)?;
            return Ok(file);
        };
        const CONFLICT: &str = "it has an unresolved merge conflict";
        for text in sides {
            let mut side = Self::default();
            side.add_blocks(&text, flavor).context(CONFLICT)?;
            file.has_unknown_content |= side.has_unknown_content;
            for (address, entry) in side.providers {
                file.merge(address, entry).context(CONFLICT)?;
            }
        }
        file.faults.push(CONFLICT.to_owned());
        Ok(file)
    }

    fn add_blocks(&mut self, text: &str, flavor: Option<Flavor>) -> Result<()> {
        for structure in &hcl::parse(text)? {
            match structure {
                Structure::Block(block) if block.has_ident("provider") => self.add_provider(block, flavor)?,
                // Terraform reserves these for a later release, and only warns of them.
                Structure::Block(block) if block.has_ident("module") && block.labels.len() == 1 => {
                    self.has_unknown_content = true;
                }
                other => bail!("`{}` does not belong in a lock file", name_of(other)),
            }
        }
        Ok(())
    }

    fn add_provider(&mut self, block: &Block, flavor: Option<Flavor>) -> Result<()> {
        let [label] = &block.labels[..] else {
            bail!("a provider block needs one label, the provider's address");
        };
        let label = label.as_str();
        let address = normal_address(label, flavor)
            .with_context(|| format!("{label:?} is not an address of the form HOST/NAMESPACE/NAME"))?;
        if (address.host.as_str(), address.namespace.as_str()) == BUILT_IN {
            self.faults.push(format!("{address} is built in, and cannot be locked"));
            return Ok(());
        }
        if address.to_string() != label {
            self.faults.push(format!("{label:?} must be written \"{address}\""));
        }
        let mut entry = Entry::default();
        for structure in &block.body {
            let name = name_of(structure);
            let malformed = || format!("`{name}` of {address} is malformed");
            match (name, structure.as_attribute().map(|attribute| &attribute.value)) {
                ("version", Some(value)) => entry.version = self.version(&address, value).with_context(malformed)?,
                ("constraints", Some(value)) => {
                    entry.constraints = self.constraints(&address, &plain_text(value).with_context(malformed)?);
                }
                ("hashes", Some(value)) => self.add_hashes(&address, value, &mut entry).with_context(malformed)?,
                _ => bail!("`{name}` does not belong in the block of {address}"),
            }
        }
        ensure!(!entry.version.is_empty(), "{address} has no version");
        if self.providers.contains_key(&address) {
            self.faults.push(format!("{address} is listed twice"));
        }
        self.merge(address, entry)
    }

    fn version(&mut self, address: &Address, value: &Expression) -> Option<String> {
        let written = plain_text(value)?;
        let normal = Release::parse(&written)?.to_string();
        if normal != written {
            self.faults.push(format!("the version of {} must be written \"{normal}\"", address.short()));
        }
        Some(normal)
    }

    /// A lock file's constraints only explain why the version was chosen, so malformed ones can be dropped.
    fn constraints(&mut self, address: &Address, written: &str) -> Option<String> {
        let name = address.short();
        let Some(constraints) = Constraints::parse(written) else {
            self.faults.push(format!("the constraints of {name}, \"{written}\", are not valid"));
            return None;
        };
        let normal = constraints.normal_form();
        let expected = normal.as_deref().unwrap_or_default();
        if expected != written {
            self.faults.push(format!("the constraints of {name}, \"{written}\", must be written \"{expected}\""));
        }
        normal
    }

    fn add_hashes(&mut self, address: &Address, value: &Expression, entry: &mut Entry) -> Option<()> {
        let written: Vec<String> = value.as_array()?.iter().map(plain_text).collect::<Option<_>>()?;
        let (hashes, others): (Vec<_>, Vec<_>) =
            written.into_iter().partition(|hash| hash.find(':').is_some_and(|colon| colon > 0));
        match (hashes.is_empty(), others.is_empty()) {
            (false, true) => {}
            (true, true) => self.faults.push(format!("the list of hashes of {} is empty", address.short())),
            (false, false) => self.faults.push(format!("a hash of {} lacks its h1: or zh:", address.short())),
            // Without them the entry would accept any package.
            (true, false) => return None,
        }
        entry.hashes.extend(hashes);
        Some(())
    }

    fn merge(&mut self, address: Address, entry: Entry) -> Result<()> {
        let name = address.short();
        let known = self.providers.entry(address).or_insert_with(|| entry.clone());
        ensure!(known.version == entry.version, "{name} is locked at both {} and {}", known.version, entry.version);
        known.hashes.extend(entry.hashes);
        Ok(())
    }
}

/// With its line number. Comments that run to the end of a line are passed over.
fn first_stray(text: &str) -> Option<(usize, Stray)> {
    (1..).zip(text.lines()).find_map(|(number, line)| {
        let code = line.split('#').next().filter(|code| !code.trim_ascii_start().starts_with("//"))?;
        Some((number, code.chars().find_map(Stray::of)?))
    })
}

fn as_meant(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        match Stray::of(c).and_then(|stray| stray.meant) {
            Some(meant) => plain.push_str(meant),
            None => plain.push(c),
        }
    }
    plain
}

fn name_of(structure: &Structure) -> &str {
    match structure {
        Structure::Attribute(attribute) => attribute.key.as_str(),
        Structure::Block(block) => block.ident.as_str(),
    }
}

fn plain_text(value: &Expression) -> Option<String> {
    hcl::constant(value).filter(|text| is_plain(text))
}

/// A missing host is that of the `flavor` that wrote the file, if that is known.
fn normal_address(label: &str, flavor: Option<Flavor>) -> Option<Address> {
    let label = label.trim().to_lowercase();
    let mut address = match label.matches('/').count() {
        1 => Address::parse(&format!("{}/{label}", default_host(flavor?)))?,
        _ => Address::parse(&label)?,
    };
    if let Some(host) = address.host.strip_suffix(":443") {
        address.host = host.to_owned();
    }
    let is_name = |part: &str| {
        !part.contains(['.', ':']) && !part.contains("--") && !part.starts_with('-') && !part.ends_with('-')
    };
    // Terraform 1.16 allows an underscore in a namespace.
    let is_type = is_name(&address.name) && !address.name.contains('_') && !address.name.starts_with("terraform-");
    (is_name(&address.namespace) && is_type && !address.host.is_empty()).then_some(address)
}

/// The file as each side of git's conflict markers has it; `None` without such markers.
fn sides_of_conflict(text: &str) -> Option<[String; 2]> {
    if !text.lines().any(|line| line.starts_with("<<<<<<<")) {
        return None;
    }
    let (mut sides, mut belongs_to) = ([String::new(), String::new()], [true, true]);
    for line in text.split_inclusive('\n') {
        match line.get(..7) {
            Some("<<<<<<<") => belongs_to = [true, false],
            Some("|||||||") => belongs_to = [false, false],
            Some("=======") => belongs_to = [false, true],
            Some(">>>>>>>") => belongs_to = [true, true],
            _ => {
                for (side, belongs) in sides.iter_mut().zip(belongs_to) {
                    side.push_str(if belongs { line } else { "" });
                }
            }
        }
    }
    // Without its closing marker a conflict is incomplete. The opening one is then kept, so that parsing fails.
    Some(if belongs_to == [true, true] { sides } else { [text.to_owned(), String::new()] })
}
