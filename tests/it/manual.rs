//! The manual holds together. Its topic pages are checked against real runs, beside each topic's tests,
//! and the README's picture against the tour, by `scripts/picture.sh --check`.

use std::path::{Path, PathBuf};

use regex_lite::Regex;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths =
        tfshim::fs::list(&root.join("docs")).into_iter().chain([root.join("README.md"), root.join("CHANGELOG.md")]);
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
    headings.map(|text| text.chars().filter(is_kept).collect::<String>().to_lowercase().replace(' ', "-")).collect()
}

#[test]
fn each_link_leads_to_a_page_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let mut broken = Vec::new();
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has_anchor = |text: String| found.get(2).is_none_or(|it| anchors(&text).contains(&it.as_str().into()));
            if !std::fs::read_to_string(target).is_ok_and(has_anchor) {
                broken.push(format!("{}: {}", path.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
