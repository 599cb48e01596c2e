//! What can be read in a unit's configuration without evaluating it.

use std::path::{Path, PathBuf};

use hcl_edit::expr::{Expression, FuncCall};
use hcl_edit::structure::Body;
use hcl_edit::template::Element;

use super::search::repository_around;
use crate::fs;
use crate::terraform::hcl;

pub const SIZE_LIMIT: u64 = fs::MIB;
const CONSTRAINT: &str = "terraform_version_constraint";

/// The unit's configuration file.
pub fn file_in(dir: &Path) -> Option<PathBuf> {
    ["terragrunt.hcl.json", "terragrunt.hcl"].iter().map(|name| dir.join(name)).find(|path| path.is_file())
}

/// The file that units include by convention, in this directory.
pub fn root_in(dir: &Path) -> Option<PathBuf> {
    Some(dir.join("root.hcl")).filter(|path| path.is_file())
}

/// A literal `terraform_version_constraint` in the directory's own configuration, and the file that holds it.
pub fn version_constraint(dir: &Path) -> Option<(String, PathBuf)> {
    let own = file_in(dir).or_else(|| root_in(dir))?;
    // A computed value still overrides those of the files that it includes.
    let (constraint, file) = merged(own, dir).into_iter().find_map(|it| Some((it.constraint?, it.path)))?;
    Some((constraint?, file))
}

pub fn names_a_source(unit: &Path) -> bool {
    file_in(unit).is_some_and(|own| merged(own, unit).iter().any(|file| file.names_a_source))
}

#[derive(Default)]
struct File {
    path: PathBuf,
    /// The inner `None` is a value that is not literal.
    constraint: Option<Option<String>>,
    names_a_source: bool,
    includes: Vec<PathBuf>,
}

/// A file and those that it includes, the strongest first. Terragrunt allows one level of them.
fn merged(own: PathBuf, unit: &Path) -> Vec<File> {
    let own = File::read(own, unit);
    let included: Vec<File> = own.includes.iter().rev().map(|path| File::read(fs::resolve(path), unit)).collect();
    std::iter::once(own).chain(included).collect()
}

impl File {
    /// A file that cannot be read says nothing: it is Terragrunt's to report.
    fn read(path: PathBuf, unit: &Path) -> Self {
        let text = fs::read_text(&path, SIZE_LIMIT).ok().flatten().unwrap_or_default();
        let file = if fs::file_name(&path).ends_with(".json") {
            serde_json::from_str(&text).ok().map(|json| Self::from_json(&json))
        } else {
            hcl::parse(&text).ok().map(|body| Self::from_hcl(&body, unit))
        };
        Self { path, ..file.unwrap_or_default() }
    }

    fn from_hcl(body: &Body, unit: &Path) -> Self {
        let mut includes = Vec::new();
        for include in body.get_blocks("include") {
            let value = |name| text(&include.body.get_attribute(name)?.value, unit);
            if value("merge_strategy").as_deref() != Some("no_merge") {
                includes.extend(value("path").map(|path| unit.join(path)));
            }
        }
        Self {
            path: PathBuf::new(),
            constraint: body.get_attribute(CONSTRAINT).map(|attribute| hcl::constant(&attribute.value)),
            names_a_source: body.get_blocks("terraform").any(|block| block.body.has_attribute("source")),
            includes,
        }
    }

    fn from_json(json: &serde_json::Value) -> Self {
        Self {
            constraint: json.get(CONSTRAINT).map(|value| value.as_str().map(str::to_owned)),
            names_a_source: json.pointer("/terraform/source").is_some(),
            ..Self::default()
        }
    }
}

/// A literal, or a path made with the functions that people write an `include` with.
fn text(expression: &Expression, unit: &Path) -> Option<String> {
    match expression {
        Expression::FuncCall(call) => path_function(call, unit)?.into_os_string().into_string().ok(),
        Expression::StringTemplate(template) => {
            let part = |element: &Element| match element {
                Element::Literal(literal) => Some(literal.to_string()),
                Element::Interpolation(interpolation) => text(&interpolation.expr, unit),
                Element::Directive(_) => None,
            };
            template.iter().map(part).collect()
        }
        _ => hcl::constant(expression),
    }
}

fn path_function(call: &FuncCall, unit: &Path) -> Option<PathBuf> {
    let argument = call.args.iter().next().map(|argument| text(argument, unit));
    match call.name.name.as_str() {
        "find_in_parent_folders" => {
            let name = argument.unwrap_or_else(|| Some("terragrunt.hcl".to_owned()))?;
            unit.ancestors().skip(1).map(|dir| dir.join(&name)).find(|path| path.exists())
        }
        "dirname" => Path::new(&argument??).parent().map(Path::to_owned),
        "get_terragrunt_dir" | "get_original_terragrunt_dir" => Some(unit.to_owned()),
        "get_repo_root" | "get_path_to_repo_root" => repository_around(unit).map(Path::to_owned),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_constraint_is_the_one_that_terragrunt_would_merge() {
        let dir = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| fs::write_private(&dir.path().join(path), text.as_bytes()).unwrap();
        let set = |value: &str| format!("{CONSTRAINT} = {value}\n");
        let include = |path: &str| format!("include \"x\" {{\n  path = {path}\n}}\n");
        write(".git/HEAD", "");
        write("root.hcl", &set("\"root\""));
        write("common/db.hcl", &set("\"db\""));
        write("live/terragrunt.hcl", &set("\"parent\""));
        let root = include("find_in_parent_folders(\"root.hcl\")");
        for (config, expected) in [
            (String::new(), None),
            (set("\"own\""), Some("own")),
            (format!("# {}", set("\"own\"")), None),
            (root.clone(), Some("root")),
            (root.clone() + &set("\"own\""), Some("own")),
            (root.clone() + &set("local.version"), None),
            (root.replace('}', "merge_strategy = \"no_merge\"\n}"), None),
            (root.clone() + &include("\"../../common/db.hcl\""), Some("db")),
            (include("find_in_parent_folders()"), Some("parent")),
            (include("\"${get_repo_root()}/common/db.hcl\""), Some("db")),
            (include("\"${get_terragrunt_dir()}/../../root.hcl\""), Some("root")),
            (include("\"${dirname(find_in_parent_folders(\"root.hcl\"))}/common/db.hcl\""), Some("db")),
            (include("run_cmd(\"echo\", \"../../root.hcl\")"), None),
            (format!("\u{feff}{}", root.replace('\n', "\r\n")), Some("root")),
        ] {
            write("live/a/terragrunt.hcl", &config);
            let found = version_constraint(&dir.path().join("live/a")).map(|(text, _)| text);
            assert_eq!(found.as_deref(), expected, "{config}");
        }
        write("live/b/terragrunt.hcl.json", &format!("{{\"{CONSTRAINT}\": \"json\"}}"));
        assert_eq!(version_constraint(&dir.path().join("live/b")).unwrap().0, "json");
        assert_eq!(version_constraint(dir.path()).unwrap().0, "root");
    }
}
