//! The providers that one module needs, read without starting Terraform.
//!
//! A missed constraint could pin a version that `init` then refuses. So whatever is out of the
//! ordinary gives no answer at all, and the caller asks Terraform.

use std::collections::BTreeMap;
use std::path::Path;

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::{Block, Body};

use super::{config_files, is_json, is_override};
use crate::fs;
use crate::terraform::lockfile::{Address, Constraints};
use crate::terraform::{Flavor, hcl};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ProviderUse {
    /// By local name: each provider that is declared, configured or used.
    constraints: BTreeMap<String, Constraints>,
    /// By local name.
    sources: BTreeMap<String, String>,
    /// The source of each module call; empty if it is not a constant.
    pub calls: BTreeMap<String, String>,
}

impl ProviderUse {
    pub fn read(dir: &Path, flavor: Flavor) -> Option<Self> {
        let mut module = Self::default();
        for file in config_files(dir, flavor) {
            if is_json(&file) {
                return None;
            }
            let body = hcl::parse(&fs::read_text(&file, hcl::SIZE_LIMIT).ok()??).ok()?;
            if is_override(fs::file_name(&file)) {
                let mut overridden = Self::default();
                overridden.add(&body)?;
                if overridden != Self::default() {
                    return None;
                }
            } else {
                module.add(&body)?;
            }
        }
        Some(module)
    }

    fn add(&mut self, body: &Body) -> Option<()> {
        for block in body.blocks() {
            match (block.ident.as_str(), block.labels.as_slice()) {
                ("terraform", []) if !block.body.has_blocks("state_store") => {
                    for required in block.body.get_blocks("required_providers") {
                        for attribute in required.body.attributes() {
                            self.require(attribute.key.as_str(), &attribute.value)?;
                        }
                    }
                }
                ("provider", [name]) => {
                    self.constrain(name.as_str(), block.body.get_attribute("version").map(|it| &it.value))?;
                }
                ("resource" | "data" | "ephemeral" | "action", [kind, _]) => self.add_user(kind.as_str(), block)?,
                ("check", [_]) => {
                    for data in block.body.get_blocks("data") {
                        self.add_user(data.labels.first()?.as_str(), data)?;
                    }
                }
                ("module", [name]) => {
                    let source = hcl::constant(&block.body.get_attribute("source")?.value);
                    self.calls.insert(name.as_str().to_owned(), source.unwrap_or_default());
                }
                // An import brings no constraint, and a provider only while its resource is yet to be written.
                ("variable" | "output" | "locals" | "moved" | "removed" | "import" | "language", _) => {}
                _ => return None,
            }
        }
        Some(())
    }

    fn require(&mut self, name: &str, value: &Expression) -> Option<()> {
        let Some(object) = value.as_object() else {
            return self.constrain(name, Some(value));
        };
        for (key, value) in object {
            let key = match key {
                ObjectKey::Ident(key) => key.as_str(),
                ObjectKey::Expression(key) => key.as_str()?,
            };
            match key {
                "source" => drop(self.sources.insert(name.to_owned(), hcl::constant(value.expr())?)),
                "version" => self.constrain(name, Some(value.expr()))?,
                "configuration_aliases" => {}
                _ => return None,
            }
        }
        self.constrain(name, None)
    }

    /// A resource uses the provider that it names, or else the one that its type starts with.
    fn add_user(&mut self, kind: &str, block: &Block) -> Option<()> {
        let name = match block.body.get_attribute("provider").map(|attribute| &attribute.value) {
            None => kind.split('_').next()?,
            Some(Expression::Variable(name)) => name.as_str(),
            Some(Expression::Traversal(path)) => path.expr.as_variable()?.as_str(),
            Some(other) => other.as_str()?.split('.').next()?,
        };
        self.constrain(name, None)
    }

    fn constrain(&mut self, name: &str, version: Option<&Expression>) -> Option<()> {
        let constraints = self.constraints.entry(name.to_owned()).or_default();
        if let Some(version) = version {
            constraints.add(&Constraints::parse(&hcl::constant(version)?)?);
        }
        Some(())
    }

    pub fn providers(&self, flavor: Flavor) -> Option<Vec<(Address, &Constraints)>> {
        let mut providers = Vec::new();
        for (name, constraints) in &self.constraints {
            let source = match self.sources.get(name) {
                Some(source) if source.starts_with("terraform.io/builtin/") => continue,
                None if name == "terraform" => continue,
                Some(source) => source,
                None => name,
            };
            let address = Address::complete(source, flavor)?;
            // Terraform has its own ways to spell a port or a name that is not ASCII.
            if !source.is_ascii() || address.host.ends_with(":443") {
                return None;
            }
            providers.push((address, constraints));
        }
        Some(providers)
    }
}
