//! What the rest of the program reads from a module.

use std::collections::BTreeSet;

use tfshim::context::Context;
use tfshim::env::Env;
use tfshim::project::modules;
use tfshim::terraform::{Flavor, hcl, module};

use super::*;

#[test]
fn declarations_read_the_same_in_both_syntaxes() {
    let native = r#"
        resource "a" "one" { count = 2 }
        resource "a" "two" {
          lifecycle { prevent_destroy = true }
        }
        data "a" "three" {}
        module "m" {
          for_each = {}
        }
        moved {
          from = a.old[ "x y" ] # renamed
          to   = module.m["k"].a.one
        }
        removed { from = a.gone }
    "#;
    let json = r#"{
        "resource": {"a": {"one": {"count": 2}}, "a": [{"two": {"lifecycle": {"prevent_destroy": true}}}]},
        "data": {"a": {"three": {}}},
        "module": {"m": {"for_each": {}}},
        "moved": [{"from": "a.old[\"x y\"]", "to": "module.m[\"k\"].a.one"}],
        "removed": {"from": "a.gone"}
    }"#;
    let set = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect::<BTreeSet<_>>();
    let expected = module::Declared {
        resources: set(&["a.one", "a.two"]),
        modules: set(&["m"]),
        moved: vec![("a.old[\"x y\"]".into(), "module.m[\"k\"].a.one".into())],
        removed: vec!["a.gone".into()],
        repeated: [
            ("a.one".into(), module::Instances::Count(2)),
            ("module.m".into(), module::Instances::Keys(set(&[]))),
        ]
        .into(),
        prevent_destroy: set(&["a.two"]),
        interchangeable: set(&["a.one"]),
    };
    for (file, text) in [("main.tf", native), ("main.tf.json", json)] {
        let sandbox = Sandbox::empty();
        sandbox.write(file, text);
        assert_eq!(module::declared(&sandbox.project, Flavor::Terraform).unwrap(), expected);
        sandbox.write(file, "{ s3cret");
        let error = format!("{:#}", module::declared(&sandbox.project, Flavor::Terraform).unwrap_err());
        assert!(error.contains(file) && error.contains("line 1") && !error.contains("s3cret"), "{error}");
    }
}

#[test]
fn the_tree_has_terraforms_keys() {
    let sandbox = Sandbox::empty();
    sandbox.write("main.tf", "module a {\n source = \"./x\"\n}\nmodule \"absent\" {\n source = \"o/n/p\"\n}\n");
    sandbox.write("x/main.tf", "module \"b\" {\n source = \"../y\"\n}\n");
    sandbox.write("y/main.tf", "");
    let tree = modules::tree(&Context::load(Env::new(&sandbox.project, &[]), None), Flavor::Terraform);
    assert_eq!(
        tree,
        [("", ""), ("a", "x"), ("a.b", "y")].map(|(key, dir)| (key.to_owned(), sandbox.project.join(dir)))
    );
}

#[test]
fn encryption_is_assumed_when_in_doubt() {
    for (file, text, expected) in [
        ("a.tofu", "terraform {\n  encryption {}\n}\n", true),
        ("a.tf.json", r#"{"terraform": [{"encryption": {}}]}"#, true),
        ("a.tf", "terraform {\n  encryption {\n", true),
        ("a.tf", "resource \"a\" \"b\" {\n  encryption {}\n}\n", false),
        ("a.tf", "terraform {\n", false),
    ] {
        let sandbox = Sandbox::empty();
        sandbox.write(file, text);
        assert_eq!(module::encrypts_state(&sandbox.project, Flavor::Tofu), expected, "{text}");
    }
}

#[test]
fn deep_nesting_is_refused_without_overflowing_the_stack() {
    let sandbox = having(&["1.5.7"]);
    for unit in ["[", "(", "{a=", "\"${", "!", "-", "1+", "a?b:", "f(", "a[", "\"%{if a}", "[for a in ", "<<A\n${"] {
        let text = format!("terraform {{\n  required_version = {}1\n}}\n", unit.repeat(50_000));
        sandbox.write("main.tf", text);
        assert_eq!(running(&sandbox), "1.5.7", "{unit}");
    }
    sandbox.write("main.tf.json", format!("{{\"terraform\": {}", "[".repeat(50_000)));
    assert_eq!(running(&sandbox), "1.5.7");
    assert!(hcl::parse(&"a {\n".repeat(50_000)).unwrap_err().to_string().contains("at most 64"));
    assert!(hcl::parse(&" ".repeat(17 << 20)).unwrap_err().to_string().contains("limit of 16.00 MiB"));
}
