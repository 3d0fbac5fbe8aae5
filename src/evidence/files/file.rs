//! One file, from its bytes to its objects.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::input::{Input, Role};
use super::location::Text;
use super::object::{Contents, Reader, Reading};
use super::problem::Problem;
use super::rendered::Rendered;
use super::unparsed;
use super::yaml::documents::{self, Documents, Failure, YamlError};
use super::yaml::mark::Mark;
use crate::judge::Location;

/// After this many broken documents, a file is given up.
const MAX_FAILURES: usize = 10;
/// What kubectl takes between documents, and YAML does not. Files joined by `cat` keep their byte order marks.
const SEPARATORS: [(&str, &str); 2] = [("\n\u{feff}", "\n"), ("\n---#", "\n--- #")];

pub fn read(input: &Input, reading: Reading, role: Role) -> Contents {
    let contents = match input.bytes() {
        Ok(bytes) => {
            let contents = contents(input, &bytes, reading, role);
            let has_failed = !contents.problems.is_empty() || contents.template.is_some();
            match input {
                Input::Found(_) if has_failed && !unparsed::names_a_checked_kind(&bytes) => {
                    Contents { is_no_manifest: true, ..Contents::default() }
                }
                _ => contents,
            }
        }
        Err(error) => Problem::unreadable(&input.name(), &error).into(),
    };
    Contents { role, ..contents }
}

/// Some of what a deployer renders. All of it is at the deployer's `location`.
pub fn read_rendered(text: &str, location: Location, reading: Reading) -> Contents {
    let mut contents = of_text("", text, |_| Rendered::by_deployer(location.clone()), reading, Role::Manifest);
    contents.problems.extend(contents.template.take());
    contents
}

fn contents(input: &Input, bytes: &[u8], reading: Reading, role: Role) -> Contents {
    let name = &input.name();
    let text = str::from_utf8(bytes).unwrap_or_else(|_| bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()));
    let end = memchr::memchr(0, text.as_bytes()).unwrap_or(text.len());
    if end < bytes.len() {
        let message = "this is neither UTF-8 nor UTF-16 with a byte order mark; save the file as UTF-8";
        let source = Text { name, text, rendered: &Rendered::default() };
        return source.problem(Mark::default().after(&text[..end]), message).into();
    }
    let contents = of_text(name, text, |text| Rendered::new(input, text), reading, role);
    // A command that fails leaves its pipe, or the file that it was to write, empty.
    let is_empty = match input {
        Input::Stdin => contents.count == 0 && contents.problems.is_empty() && contents.template.is_none(),
        Input::Named(_) => text.trim().is_empty(),
        Input::Found(_) | Input::Built(_) => false,
    };
    if is_empty {
        return Problem::new(&format!("{name} holds no Kubernetes object; did the command that writes it fail?"))
            .into();
    }
    contents
}

fn of_text(name: &str, text: &str, rendered: impl Fn(&str) -> Rendered, reading: Reading, role: Role) -> Contents {
    let text = with_plain_separators(text);
    let parse = |text: &str| {
        let source = Text { name, text, rendered: &rendered(text) };
        parse(Reader::new(source, reading, role))
    };
    let contents = parse(&text);
    if contents.has_tight_comment { parse(&with_spaced_comments(&text)) } else { contents }
}

fn with_plain_separators(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix("---#").map_or(text.into(), |rest| format!("--- #{rest}").into());
    SEPARATORS.iter().fold(text, |text, (from, to)| match memchr::memmem::find(text.as_bytes(), from.as_bytes()) {
        Some(_) => text.replace(from, to).into(),
        None => text,
    })
}

/// kubectl takes `a: "x"# comment`, and the parser does not. A space also goes into strings such as `"#fff"`, but no
/// name, label or port has a `#`.
fn with_spaced_comments(text: &str) -> String {
    let ends_token = |before: &str| {
        let is_block_header = before.trim_end_matches(['-', '+']).ends_with(['|', '>']);
        is_block_header || before.ends_with(['"', '\'', '[', ']', '{', '}', ','])
    };
    text.split_inclusive('#')
        .flat_map(|piece| match piece.strip_suffix('#') {
            Some(before) if ends_token(before) => [before, " #"],
            _ => [piece, ""],
        })
        .collect()
}

fn parse(mut reader: Reader) -> Contents {
    let source = reader.source;
    let mut budget = documents::alias_budget(source.text);
    for (origin, stream) in streams(source.text) {
        for document in Documents::new(stream, origin, &mut budget) {
            let Err((mark, fault)) = document.and_then(|document| reader.document(&document)) else { continue };
            let (mark, fault) = blame_template(source.text, (mark, fault));
            let problem = source.problem(mark, &fault.to_string());
            if fault == YamlError::Template {
                // What can be read of a template is not what it will become.
                return Contents { template: Some(problem), ..Contents::default() };
            }
            reader.contents.problems.push(problem);
            reader.contents.has_tight_comment |= fault == YamlError::TightComment;
            let is_limit = !matches!(fault, YamlError::Syntax(_) | YamlError::TightComment | YamlError::Unseparated);
            if is_limit || reader.contents.problems.len() >= MAX_FAILURES {
                return reader.contents;
            }
        }
    }
    reader.contents
}

/// JSON is YAML, but a row of JSON objects, as `jq` prints them, is not. So each becomes a stream of its own.
fn streams(text: &str) -> impl Iterator<Item = (Mark, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut origin = Mark::default();
    std::iter::from_fn(move || {
        let start = origin.byte as usize;
        let starts_object = |at: usize| text[at..].trim_start().starts_with('{');
        let is_json = starts_object(start) && values.next().is_some_and(|value| value.is_ok());
        let end = if is_json && starts_object(values.byte_offset()) { values.byte_offset() } else { text.len() };
        let stream = &text[start..end];
        let next = origin.after(stream);
        (start < end).then_some((std::mem::replace(&mut origin, next), stream))
    })
}

/// A template is seldom valid YAML. But `{{` is also at home in the strings of a rendered file, so it is blamed only
/// next to the error, or at the very start of a line, where no string can be.
fn blame_template(text: &str, (mark, fault): Failure) -> Failure {
    if !matches!(fault, YamlError::Syntax(_)) {
        return (mark, fault);
    }
    let at = text.floor_char_boundary(mark.byte as usize);
    let line_start = |at: usize| text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let previous = line_start(text[..line_start(at)].trim_end().len());
    let near = &text[previous..text[at..].find('\n').map_or(text.len(), |length| at + length)];
    let is_action = |&(place, _): &(usize, &str)| {
        let words = ["-", ".", "$.", "if ", "else", "end", "range ", "with ", "include ", "template ", "toYaml ", "/*"];
        words.iter().any(|word| near[place + 2..].trim_start().starts_with(word))
    };
    let action = near.match_indices("{{").find(is_action).map(|(place, _)| previous + place);
    match text.starts_with("{{").then_some(0).or(action).or_else(|| Some(text.find("\n{{")? + 1)) {
        Some(place) => (Mark::default().after(&text[..place]), YamlError::Template),
        None => (mark, fault),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: &[&str] = &[
        "", "\n", "\r", "\t", "  ", "- ", ": ", "{", "{{", "}", "[", "]", "\"", "'", "&a ", "*a", "<<: ", "? ", "|",
        "#", "\n---\n", "\n...\n", "!!str ", "~", "é", "\u{feff}", "{}\n{}",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_file_still_gives_each_reference_its_place(
            edits in prop::collection::vec((any::<Index>(), 0..30usize, select(PIECES)), 1..6),
        ) {
            let mut text = include_str!("../../../tests/fixtures/references.yaml").to_owned();
            for (place, length, piece) in edits {
                let start = text.floor_char_boundary(place.index(text.len()));
                text.replace_range(start..text.floor_char_boundary(start + length), piece);
            }
            let source = Text { name: "damaged", text: &text, rendered: &Rendered::default() };
            let reader = Reader::new(source, Reading { namespace: "default", build: true }, Role::Manifest);
            for object in parse(reader).objects {
                if let super::super::object::Object::Referrer(referrer) = object {
                    prop_assert!(referrer.references.iter().all(|reference| reference.sites.is_some()));
                }
            }
        }
    }
}
