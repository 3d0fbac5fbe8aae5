//! Commands and all that they print, to be compared with a snapshot. `docs/contributing/development.md` says how to update those.

use std::panic::catch_unwind;
use std::process::Command;

use lab::Run;

/// What differs from one run or release to the next.
const FILTERS: [(&str, &str); 4] = [
    (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "[TIME]"),
    (r"\b\d{1,3}(\.\d{1,3}){3}\b", "[IP]"),
    // A Deployment's pod. Generated names have no vowels.
    (r"-[b-df-hj-np-tv-z2-9]{6,10}-[b-df-hj-np-tv-z2-9]{5}\b", "-[SUFFIX]"),
    // SARIF's own version stands further left.
    (r#"(?m)^( {4,}"version": )"[^"]+""#, r#"$1"[VERSION]""#),
];

pub struct Transcript<'a> {
    name: &'static str,
    undangle: &'a dyn Fn() -> Command,
    text: String,
}

impl<'a> Transcript<'a> {
    pub fn new(name: &'static str, undangle: &'a dyn Fn() -> Command) -> Self {
        Self { name, undangle, text: String::new() }
    }

    pub fn run(&mut self, line: &str) {
        self.run_with(line, "");
    }

    /// Lines of the standard input are marked with `<`, and those of the standard error with `!`.
    pub fn run_with(&mut self, line: &str, stdin: &str) {
        let output = (self.undangle)().args(line.split_whitespace()).run_with(stdin);
        let marked = |mark, text: &str| text.split_inclusive('\n').flat_map(|line| [mark, line]).collect::<String>();
        let stdin: String = stdin.lines().flat_map(|line| ["< ", line, "\n"]).collect();
        let (line, stderr) = (line.trim_end(), marked("! ", &output.stderr));
        self.text += &format!("$ undangle {line}\n{stdin}{}{stderr}exit {}\n\n", output.stdout, output.code);
    }
}

/// Compares each with its file in this folder of the repository, and goes on past a mismatch to show them all.
pub fn assert_snapshots<'a>(folder: &str, transcripts: impl IntoIterator<Item = Transcript<'a>>) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(lab::repository(folder));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    FILTERS.iter().for_each(|(pattern, mark)| settings.add_filter(pattern, *mark));
    let _bound = settings.bind_to_scope();
    let mut changed = Vec::new();
    for Transcript { name, text, .. } in transcripts {
        if catch_unwind(|| insta::assert_snapshot!(name, text)).is_err() {
            changed.push(name);
        }
    }
    assert!(changed.is_empty(), "these snapshots differ: {}", changed.join(", "));
}
