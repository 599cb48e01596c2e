//! Imports point one way; see docs/architecture.md.

use std::path::{Path, PathBuf};

const LAYERS: [&[&str]; 4] = [
    &["shim", "cli", "tfenv"],
    &["version", "install", "providers", "backup", "lock", "guard", "hooks", "shell"],
    &["terraform"],
    &["config", "context", "env", "paths", "process", "journal", "fs", "ui"],
];
const FEATURES: usize = 1;

fn layer(module: &str) -> usize {
    LAYERS.iter().position(|layer| layer.contains(&module)).unwrap_or_else(|| panic!("`{module}` is in no layer"))
}

fn sources(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        vec![path.to_owned()]
    } else {
        tfshim::fs::list(path).iter().flat_map(|entry| sources(entry)).collect()
    }
}

#[test]
fn imports_point_down_and_features_stand_alone() {
    let imports = regex_lite::Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap();
    let mut seen = 0;
    for top in tfshim::fs::list(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")) {
        let module = top.file_stem().unwrap().to_str().unwrap();
        for file in sources(&top)
            .into_iter()
            .filter(|file| !["lib", "main"].contains(&module) && file.extension().unwrap() == "rs")
        {
            let text = std::fs::read_to_string(&file).unwrap();
            for import in imports.captures_iter(&text) {
                for used in import[1].split(['{', '}', ',', ' ', '\n']).filter(|name| !name.is_empty()) {
                    let is_sideways = layer(module) == FEATURES && layer(used) == FEATURES && used != module;
                    assert!(layer(used) >= layer(module) && !is_sideways, "{} imports {used}", file.display());
                    seen += 1;
                }
            }
            assert!(module == "process" || !text.contains("unsafe {"), "{} has unsafe code", file.display());
        }
    }
    assert!(seen > 100, "only {seen} imports were found");
}
