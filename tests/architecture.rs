//! Holds `src/` to what `docs/contributing/architecture.md` says of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

/// Each folder uses only those before it.
const ORDER: [&str; 8] = ["judge", "cluster", "evidence", "diagnose", "repair", "guard", "render", "cli"];

/// Each file's path below `src/`, and its code without comments and unit tests.
fn sources() -> Vec<(String, String)> {
    let root = lab::repository("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file());
    let read = |file: walkdir::DirEntry| {
        let text = fs::read_to_string(file.path()).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        (file.path().strip_prefix(&root).unwrap().display().to_string(), code.join("\n"))
    };
    files.map(read).filter(|(path, _)| !path.ends_with("tests.rs") && !path.ends_with("sample.rs")).collect()
}

/// Fails if a file outside the `allowed` paths contains one of the `words`.
#[track_caller]
fn only_in(allowed: &[&str], words: &[&str]) {
    let sources = sources();
    assert!(sources.iter().any(|(_, code)| code.contains(words[0])), "nothing has `{}` any more", words[0]);
    for (path, code) in sources.iter().filter(|(path, _)| !allowed.iter().any(|start| path.starts_with(start))) {
        assert_eq!(words.iter().find(|word| code.contains(**word)), None, "in src/{path}");
    }
}

#[test]
fn a_folder_uses_only_those_before_it() {
    for (path, code) in sources() {
        let Some((folder, _)) = path.split_once('/') else { continue };
        let place = |folder: &str| ORDER.iter().position(|known| *known == folder);
        let own = place(folder).unwrap_or_else(|| panic!("give src/{folder} a place in the order"));
        let to_root = "super::".repeat(path.matches('/').count() + usize::from(!path.ends_with("/mod.rs")));
        assert!(!code.contains(&to_root), "src/{path} leaves its folder through `super`");
        for rest in code.split("crate::").skip(1) {
            let used: String = rest.chars().take_while(char::is_ascii_lowercase).collect();
            assert!(place(&used).is_some_and(|used| used <= own), "src/{path} uses crate::{used}");
        }
    }
}

#[test]
fn the_judge_has_no_client_runtime_command_line_or_clock() {
    let impure = ["kube::", "k8s_openapi", "tokio", "clap", "async ", "::now()", "std::fs", "std::io", "std::net"];
    only_in(&ORDER[1..], &impure);
}

#[test]
fn only_the_sources_of_evidence_fill_it() {
    let fields = [
        "services",
        "namespaces_created",
        "namespace_labels",
        "workload_statuses",
        "near_misses",
        "searches",
        "probes",
    ];
    let writes = fields.map(|field| [".insert(", ".extend(", " = "].map(|how| format!("evidence.{field}{how}")));
    only_in(&["evidence/"], &Vec::from_iter(writes.iter().flatten().map(String::as_str)));
}

#[test]
fn only_the_diagnosis_and_admission_run_checks_and_no_check_knows_the_grace() {
    only_in(&["judge/checks/", "diagnose/diagnosis/"], &["Route::new"]);
    only_in(&["judge/finding/", "judge/admission/allowance.rs", "judge/self_repair/"], &["within_grace"]);
}

#[test]
fn only_the_renderers_colour_and_only_the_command_line_prints() {
    only_in(&["render/", "cli/"], &["paint(", "anstyle", "println!", "stdout()"]);
}

#[test]
fn the_docs_list_the_folders_in_their_order() {
    let rows = include_str!("../docs/contributing/architecture.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let folders = rows.filter_map(|row| row.split_once("/` |")).map(|(folder, _)| folder);
    assert_eq!(Vec::from_iter(folders.filter(|folder| !folder.contains('/'))), ORDER);
}

/// The files and folders directly in `folder`, each with those of them that it imports.
fn imports_within(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let words = |text: &str| Vec::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(String::from));
    let after = |code: &str, start: &str| {
        Vec::from_iter(code.split(start).skip(1).map(|rest| words(rest.split(';').next().unwrap())))
    };
    let inside = sources().into_iter().filter_map(|(path, code)| Some((path.strip_prefix(folder)?.to_owned(), code)));
    let mut inside = BTreeMap::from_iter(inside);
    let exports = after(&inside.remove("mod.rs").unwrap(), "pub use ");
    let module_of = |name: &String| exports.iter().find(|words| words.contains(name)).map_or(name, |it| &it[0]).clone();

    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, code) in &inside {
        let mut used = after(code, &format!("use crate::{}", folder.replace('/', "::")));
        if !path.contains('/') {
            used.extend(after(code, "use super::"));
        }
        // A path names its module first, and a list in braces has one name for each.
        let names = used.iter().flat_map(|words| if words[0].is_empty() { &words[..] } else { &words[..1] });
        let names = names.filter(|name| !name.is_empty());
        let own = words(path).remove(0);
        imports.entry(own.clone()).or_default().extend(names.map(module_of).filter(|module| *module != own));
    }
    imports
}

#[test]
fn the_modules_of_the_judge_and_of_the_files_import_each_other_in_no_circle() {
    let of_judge =
        ["", "model/", "tls/", "observed/", "near_miss/", "finding/"].map(|folder| format!("judge/{folder}"));
    for folder in of_judge.iter().map(String::as_str).chain(["evidence/", "evidence/files/", "evidence/files/yaml/"]) {
        let mut left = imports_within(folder);
        assert!(left.values().flatten().any(|used| left.contains_key(used)), "found no import in src/{folder}");
        while let Some((leaf, _)) = left.iter().find(|(_, used)| used.iter().all(|it| !left.contains_key(it))) {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "these modules of src/{folder} are in a circle, or import one that is: {left:#?}");
    }
}
