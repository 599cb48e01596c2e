//! The manual holds together. Its topic pages are checked against real runs, beside each topic's tests.

use std::path::{Path, PathBuf};

use regex_lite::Regex;

/// These repeat parts of the topic pages' transcripts.
const OVERVIEWS: [&str; 1] = ["README.md"];

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = tfshim::fs::list(&root.join("docs")).into_iter().chain([root.join("README.md")]);
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn transcripts(page: &str) -> Vec<Vec<&str>> {
    let blocks = page.split("```text\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.map(|block| block.lines().map(str::trim).filter(|line| !["", "…"].contains(line)).collect()).collect()
}

fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
    headings.map(|text| text.chars().filter(is_kept).collect::<String>().to_lowercase().replace(' ', "-")).collect()
}

#[test]
fn each_transcript_in_an_overview_is_from_a_topic_page() {
    let (overviews, topics): (Vec<_>, Vec<_>) =
        pages().into_iter().partition(|(path, _)| OVERVIEWS.iter().any(|name| path.ends_with(name)));
    let originals: Vec<Vec<&str>> = topics.iter().flat_map(|(_, page)| transcripts(page)).collect();
    assert_eq!(overviews.len(), OVERVIEWS.len());
    for (path, page) in &overviews {
        assert!(!transcripts(page).is_empty(), "{path:?} shows nothing");
        for excerpt in transcripts(page) {
            let has_it = |original: &Vec<&str>| {
                let mut rest = original.iter();
                excerpt.iter().all(|line| rest.any(|it| it == line))
            };
            assert!(originals.iter().any(has_it), "only {path:?} shows:\n{}", excerpt.join("\n"));
        }
    }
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
