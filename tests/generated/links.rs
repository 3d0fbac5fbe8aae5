//! Every link in the manual, and every page that the code or a manifest names, leads somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

fn files(roots: &[&str]) -> impl Iterator<Item = (PathBuf, String)> {
    let entries = roots.iter().flat_map(|root| WalkDir::new(lab::repository(root)));
    entries.filter_map(|entry| {
        let path = entry.unwrap().into_path();
        fs::read_to_string(&path).ok().map(|text| (path, text))
    })
}

/// The anchor is made of a heading as GitHub makes it.
fn exists(page: &Path, anchor: Option<&str>) -> bool {
    let of_heading = |line: &str| {
        let heading = line.strip_prefix('#')?.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        Some(heading.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), ""))
    };
    match anchor {
        Some(anchor) => {
            fs::read_to_string(page).is_ok_and(|text| text.lines().filter_map(of_heading).any(|it| it == anchor))
        }
        None => page.exists(),
    }
}

#[test]
fn no_link_is_broken() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let mention = Regex::new(r"(docs/[a-z/-]+\.md)(?:#([a-z-]+))?").unwrap();
    let mut broken = Vec::new();
    for (path, text) in files(&["README.md", "CHANGELOG.md", "docs"]).filter(|it| it.0.extension().unwrap() == "md") {
        for found in link.captures_iter(&text) {
            let page = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            if !exists(&page, found.get(2).map(|it| it.as_str())) {
                broken.push(format!("{}: {}", path.display(), &found[0]));
            }
        }
    }
    for (path, text) in files(&["src", "deploy", "action.yml"]) {
        for found in mention.captures_iter(&text) {
            if !exists(&lab::repository(&found[1]), found.get(2).map(|it| it.as_str())) {
                broken.push(format!("{}: {}", path.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
