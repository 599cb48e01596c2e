//! The providers that a whole configuration needs, where its files say so plainly.

use std::collections::{BTreeMap, BTreeSet};

use crate::context::Context;
use crate::project::modules::tree;
use crate::terraform::Flavor;
use crate::terraform::lockfile::{Address, BACKEND_ALIAS, Constraints};
use crate::terraform::module::ProviderUse;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// Of the root, its local modules, and downloaded modules as they are installed now.
    pub providers: BTreeMap<Address, Constraints>,
    /// Of the root and its local modules alone, which no `init` replaces.
    pub local: BTreeMap<Address, Constraints>,
    /// It calls modules that `init` downloads.
    pub has_remote_modules: bool,
    /// Some of its modules are not there, so `providers` may lack some.
    pub lacks_modules: bool,
    /// A module can be found only once the backend has been initialised.
    pub has_modules_behind_backend: bool,
}

/// `None` if only Terraform can tell. Test files are not read.
pub fn needs(ctx: &Context, flavor: Flavor) -> Option<Needs> {
    let modules = tree(ctx, flavor);
    let present: BTreeSet<&str> = modules.iter().map(|(key, _)| key.as_str()).collect();
    let (mut needs, mut read, mut downloaded) = (Needs::default(), BTreeMap::new(), BTreeSet::new());
    for (key, dir) in &modules {
        if !read.contains_key(dir) {
            read.insert(dir, ProviderUse::read(dir, flavor)?);
        }
        let module = read.get(dir)?;
        let is_downloaded = downloaded.contains(key);
        for (address, constraints) in module.providers(flavor)? {
            if !is_downloaded {
                needs.local.entry(address.clone()).or_default().add(constraints);
            }
            needs.providers.entry(address).or_default().add(constraints);
        }
        for (name, source) in &module.calls {
            let child = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
            let is_remote = !source.starts_with("./") && !source.starts_with("../");
            needs.has_remote_modules |= is_remote;
            needs.lacks_modules |= !present.contains(child.as_str());
            needs.has_modules_behind_backend |= source.starts_with(BACKEND_ALIAS);
            if is_remote || is_downloaded {
                downloaded.insert(child);
            }
        }
    }
    Some(needs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env::Env;
    use crate::fs;

    fn needs_of(files: &[(&str, &str)]) -> Option<Needs> {
        let dir = tempfile::tempdir().unwrap();
        let root = fs::resolve(dir.path());
        for (name, text) in files {
            fs::write_private(&root.join(name), text.as_bytes()).unwrap();
        }
        needs(&Context::load(Env::new(root, &[]), None), Flavor::Terraform)
    }

    fn shown(providers: &BTreeMap<Address, Constraints>) -> String {
        let one = |(address, constraints): (&Address, &Constraints)| {
            format!("{}({})", address.short(), constraints.normal_form().unwrap_or_default())
        };
        providers.iter().map(one).collect::<Vec<_>>().join(" ")
    }

    fn requiring(entries: &str) -> String {
        format!("terraform {{\n required_providers {{\n {entries}\n }}\n}}\n")
    }

    #[test]
    fn every_way_to_need_a_provider_counts() {
        for (text, expected) in [
            (requiring(r#"a = { source = "Acme/B", version = ">= 1" }"#), "acme/b(>= 1.0.0)"),
            (requiring(r#"aws = "~> 5.1""#), "hashicorp/aws(~> 5.1)"),
            (requiring(r#"a = { "source" = "x.test/y/z" }"#) + "data \"a_b\" \"c\" {}", "x.test/y/z()"),
            (r#"provider "aws" { version = "< 6" }"#.into(), "hashicorp/aws(< 6.0.0)"),
            (r#"resource "google_x" "a" { provider = google-beta.eu }"#.into(), "hashicorp/google-beta()"),
            ("check \"c\" {\n data \"http\" \"a\" {}\n}".into(), "hashicorp/http()"),
            (r#"ephemeral "random_password" "a" {}"#.into(), "hashicorp/random()"),
            (r#"resource "terraform_data" "a" {}"#.into(), ""),
        ] {
            assert_eq!(shown(&needs_of(&[("main.tf", &text)]).unwrap().providers), expected, "{text}");
        }
    }

    #[test]
    fn modules_add_their_constraints() {
        let root = "module \"near\" { source = \"./near\" }\nmodule \"far\" { source = \"acme/far/null\" }\n";
        let (near, far) = (requiring(r#"null = "< 4""#), requiring(r#"null = ">= 3""#));
        let mut files = vec![("main.tf", root), ("near/main.tf", &near)];
        let fresh = needs_of(&files).unwrap();
        assert!(fresh.has_remote_modules && fresh.lacks_modules && !fresh.has_modules_behind_backend);

        files.push((".terraform/modules/far/main.tf", &far));
        let installed = needs_of(&files).unwrap();
        assert!(!installed.lacks_modules);
        assert_eq!(shown(&installed.providers), "hashicorp/null(>= 3.0.0, < 4.0.0)");
        assert_eq!(shown(&installed.local), "hashicorp/null(< 4.0.0)");

        let aliased = root.replace("acme", "localterraform.com/acme");
        assert!(needs_of(&[("main.tf", &aliased)]).unwrap().has_modules_behind_backend);
    }

    #[test]
    fn what_is_out_of_the_ordinary_is_left_to_terraform() {
        for (name, text) in [
            ("main.tf.json", "{}".to_owned()),
            ("a_override.tf", requiring(r#"null = "3.2.4""#)),
            ("main.tf", "resource {".to_owned()),
            ("main.tf", "new_kind \"a\" {}".to_owned()),
            ("main.tf", requiring("null = { version = var.v }")),
            ("main.tf", requiring(r#"null = { version = "^3" }"#)),
        ] {
            assert_eq!(needs_of(&[(name, &text)]), None, "{text}");
        }
        assert!(needs_of(&[("backend_override.tf", "terraform {\n backend \"local\" {}\n}")]).is_some());
    }
}
