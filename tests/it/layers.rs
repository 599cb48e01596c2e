//! The rules of the source's structure; see docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex_lite::Regex;

const LAYERS: [&[&str]; 10] = [
    &["shim", "cli", "tfenv"],
    &["version", "install", "providers", "backup", "lock", "guard", "recorder", "hooks", "shell", "importer", "adopt"],
    &["run"],
    &["driver"],
    &["project"],
    &["context"],
    &["terragrunt", "ledger", "git"],
    &["terraform"],
    &["process"],
    &["config", "env", "paths", "fs", "ui", "url"],
];
const ENTRY_POINTS: usize = 0;

struct Source {
    /// Below `src`, as in `process/relay.rs`.
    name: String,
    module: String,
    /// Without its comments and its tests.
    code: String,
}

type Imports = BTreeMap<String, BTreeSet<String>>;

fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        vec![path.to_owned()]
    } else {
        tfshim::fs::list(path).iter().flat_map(|it| files(it)).collect()
    }
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let tests = Regex::new(r"#\[cfg\(test\)\]\nmod \w+ \{").unwrap();
    let mut sources = Vec::new();
    for path in files(&root) {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        let module = name.split(['/', '.']).next().unwrap().to_owned();
        if name.ends_with(".rs") && !name.ends_with("/tests.rs") && !["lib", "main"].contains(&module.as_str()) {
            let text = std::fs::read_to_string(&path).unwrap();
            let lines = tests.split(&text).next().unwrap().lines();
            let code = lines.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n");
            sources.push(Source { name, module, code });
        }
    }
    assert!(sources.len() > 100, "only {} files were found", sources.len());
    sources
}

fn layer(module: &str) -> usize {
    LAYERS.iter().position(|layer| layer.contains(&module)).unwrap_or_else(|| panic!("`{module}` is in no layer"))
}

/// The first names after `root::`, in a path or in a list.
fn imports(code: &str, root: &str) -> BTreeSet<String> {
    let pattern = Regex::new(&format!(r"\b{root}::(\w+|\{{[^;]*\}})")).unwrap();
    let lists = pattern.captures_iter(code).map(|found| found[1].replace(['{', '}', ' ', '\n'], ""));
    lists
        .flat_map(|list| list.split(',').map(|it| it.split("::").next().unwrap().to_owned()).collect::<Vec<_>>())
        .collect()
}

#[track_caller]
fn assert_no_circle(mut imports: Imports) {
    // Whatever imports nothing that is left cannot be part of a circle.
    while let Some(leaf) = imports.keys().find(|name| !imports[*name].iter().any(|used| imports.contains_key(used))) {
        imports.remove(&leaf.clone());
    }
    assert!(imports.is_empty(), "a circle is among these: {imports:#?}");
}

#[test]
fn imports_point_down_with_no_circle() {
    let mut by_module = Imports::new();
    for Source { name, module, code } in sources() {
        for used in imports(&code, "crate").into_iter().filter(|used| !used.is_empty() && *used != module) {
            assert!(layer(&used) >= layer(&module) && layer(&used) != ENTRY_POINTS, "{name} imports {used}");
            by_module.entry(module.clone()).or_default().insert(used);
        }
    }
    assert!(by_module["shim"].contains("guard"));
    assert_no_circle(by_module);
}

#[test]
fn the_process_code_has_no_circle_and_all_of_the_unsafe_code() {
    let mut by_file = Imports::new();
    for Source { name, module, code } in sources() {
        if module == "process" {
            by_file.insert(name["process/".len()..].replace(".rs", ""), imports(&code, "super"));
        } else {
            assert!(!code.contains("unsafe {"), "{name} has unsafe code");
        }
    }
    assert!(by_file["supervise"].contains("witness"));
    assert_no_circle(by_file);
}

#[test]
fn the_readers_of_output_have_no_circle() {
    let mut by_file = Imports::new();
    for Source { name, code, .. } in sources() {
        let file = name.strip_prefix("terraform/output/").filter(|it| *it != "mod.rs" && !it.starts_with("tests/"));
        by_file.extend(file.map(|file| (file.replace(".rs", ""), imports(&code, "super"))));
        // It is read by `diagnostic.rs`.
        assert!(name != "terraform/lock_info.rs" || !imports(&code, "super").contains("output"));
    }
    assert!(by_file["parser"].contains("text"));
    for used in by_file.values().flatten() {
        assert!(by_file.contains_key(used), "import `{used}` from its own file: through mod.rs, a circle is hidden");
    }
    assert_no_circle(by_file);
}

#[test]
fn terraform_s_formats_start_no_process() {
    for Source { name, code, .. } in sources().into_iter().filter(|source| source.module == "terraform") {
        assert!(!imports(&code, "crate").contains("process"), "{name} imports process");
        assert!(!imports(&code, "std::process").contains("Command"), "{name} starts a process");
    }
}

#[test]
fn only_entry_points_print() {
    let prints =
        Regex::new(r"ui::(note|error|gap|print\w*)\b|Notice::print|Notices::printing|\.print\(\)|\be?print(ln)?!")
            .unwrap();
    for Source { name, module, code } in sources() {
        let may_print = layer(&module) == ENTRY_POINTS || module == "ui" || name == "run/notice.rs";
        assert!(may_print || !prints.is_match(&code), "{name} prints; return a Notice");
    }
}
