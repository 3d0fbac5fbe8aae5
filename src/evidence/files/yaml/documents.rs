//! Builds a tree of each YAML document, within limits.
//!
//! An alias shares its anchor's node, so a bomb is weighed without being set off. Schemas, which are most of a real
//! manifest, are parsed but not built.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{self, ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput};

use super::mark::Mark;
use super::tree::{Field, Node, Value};

/// Keys whose values no check reads.
const UNREAD: [&str; 3] = ["openAPIV3Schema", "managedFields", "creationTimestamp"];
const MAX_DEPTH: usize = 200;
const MAX_VALUES: usize = 4_000_000;
/// What aliases may add to a file, in bytes, beyond four times its size.
const ALIAS_BYTES: usize = 4 << 20;
/// What a value weighs beside its text.
const VALUE_BYTES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum YamlError {
    #[error("broken YAML: {0}")]
    Syntax(String),
    #[error("broken YAML: put a space before the `#` of this comment")]
    TightComment,
    #[error(
        "this is an unrendered Helm template or other template; skip it with --exclude or, if it is part of a chart, \
         pass the chart's folder and --build"
    )]
    Template,
    #[error("a second object begins here with no `---` before it, so kubectl would drop the first")]
    Unseparated,
    #[error("its aliases expand to more than the limit of {} MiB plus four times the file's size", ALIAS_BYTES >> 20)]
    AliasBomb,
    #[error("it is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("one document holds more than the limit of {MAX_VALUES} values; split it")]
    TooMany,
}

pub type Failure = (Mark, YamlError);

#[derive(Clone)]
struct Anchor<'a> {
    node: Node<'a>,
    weight: usize,
    height: usize,
}

/// The documents of one YAML stream. It goes on after a broken one.
pub struct Documents<'a, 'b> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    /// Where `text` begins in its file.
    origin: Mark,
    anchors: HashMap<usize, Anchor<'a>>,
    /// What aliases may still add.
    budget: &'b mut usize,
    /// Of all that was read so far, with aliases expanded.
    weight: usize,
    /// The deepest level reached within the current anchor.
    deepest: usize,
    values: usize,
}

/// How much the aliases of a file may add to it.
pub fn alias_budget(text: &str) -> usize {
    ALIAS_BYTES + 4 * text.len()
}

impl<'a> Iterator for Documents<'a, '_> {
    type Item = Result<Node<'a>, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        let document = self.document().transpose()?;
        if document.is_err() {
            self.parser.proceed_next_document().ok();
        }
        Some(document)
    }
}

impl<'a, 'b> Documents<'a, 'b> {
    pub fn new(text: &'a str, origin: Mark, budget: &'b mut usize) -> Self {
        let parser = Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
        Self { parser, text, origin, anchors: HashMap::new(), budget, weight: 0, deepest: 0, values: 0 }
    }

    fn document(&mut self) -> Result<Option<Node<'a>>, Failure> {
        self.anchors = HashMap::new();
        self.values = 0;
        while let Some(event) = self.parser.next_event() {
            let (event, span) = event.map_err(|error| self.syntax(&error))?;
            if event.is_node() {
                return self.node(event, self.mark(&span.start), 0, true).map(Some);
            }
        }
        Ok(None)
    }

    fn mark(&self, marker: &Marker) -> Mark {
        let line = marker.line().saturating_sub(1) as u32;
        Mark {
            byte: self.origin.byte + marker.byte_offset().unwrap_or_default() as u32,
            line: self.origin.line + line,
            column: marker.col() as u32 + if line == 0 { self.origin.column } else { 0 },
        }
    }

    fn syntax(&self, error: &ScanError) -> Failure {
        let fault = match error.kind() {
            ErrorKind::RecursionLimitExceeded => YamlError::TooDeep,
            ErrorKind::CommentNotSeparated => YamlError::TightComment,
            _ => YamlError::Syntax(error.info()),
        };
        (self.mark(error.marker()), fault)
    }

    /// The next value of the open collection, or `None` at its end.
    fn child(&mut self, depth: usize, build: bool) -> Result<Option<Node<'a>>, Failure> {
        match self.parser.next_event().transpose().map_err(|error| self.syntax(&error))? {
            Some((event, span)) if event.is_node() => {
                self.node(event, self.mark(&span.start), depth + 1, build).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn node(&mut self, event: Event<'a>, mark: Mark, depth: usize, build: bool) -> Result<Node<'a>, Failure> {
        if let Some(id) = event.alias_id() {
            return self.alias(id, mark, depth);
        }
        let anchor = event.anchor_id();
        let build = build || anchor.is_some();
        self.count(mark, depth, usize::from(build))?;
        let (weight, deepest) = (self.weight, std::mem::replace(&mut self.deepest, depth));
        self.weight += VALUE_BYTES;
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.weight += value.len();
                match &*value {
                    _ if !matches!(style, ScalarStyle::Plain { .. }) => Value::Quoted(value),
                    _ if tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str")) => Value::Quoted(value),
                    "" | "~" | "null" | "Null" | "NULL" => Value::Null,
                    _ => Value::Plain(value),
                }
            }
            Event::SequenceStart { .. } => self.list(depth, build)?,
            // `name: {{ .Values.name }}` is valid YAML: a map whose key is a map.
            _ if self.text.as_bytes()[(mark.byte - self.origin.byte) as usize..].starts_with(b"{{") => {
                return Err((mark, YamlError::Template));
            }
            _ => self.map(depth, build)?,
        };
        let node = Node { mark, value };
        if let Some(id) = anchor {
            let (weight, height) = (self.weight - weight, self.deepest - depth);
            self.anchors.insert(id, Anchor { node: node.clone(), weight, height });
        }
        self.deepest = self.deepest.max(deepest);
        Ok(node)
    }

    fn count(&mut self, mark: Mark, depth: usize, values: usize) -> Result<(), Failure> {
        self.values += values;
        if depth > MAX_DEPTH {
            return Err((mark, YamlError::TooDeep));
        }
        if self.values > MAX_VALUES { Err((mark, YamlError::TooMany)) } else { Ok(()) }
    }

    fn alias(&mut self, id: usize, mark: Mark, depth: usize) -> Result<Node<'a>, Failure> {
        let anchor =
            self.anchors.get(&id).ok_or_else(|| (mark, YamlError::Syntax("an anchor contains itself".into())))?;
        *self.budget = self.budget.checked_sub(anchor.weight).ok_or((mark, YamlError::AliasBomb))?;
        let Anchor { node, weight, height } = anchor.clone();
        self.count(mark, depth + height, 1)?;
        self.weight += weight;
        self.deepest = self.deepest.max(depth + height);
        Ok(node)
    }

    fn list(&mut self, depth: usize, build: bool) -> Result<Value<'a>, Failure> {
        let mut items = Vec::new();
        while let Some(item) = self.child(depth, build)? {
            items.extend(build.then_some(item));
        }
        Ok(if build { Value::List(items.into()) } else { Value::Null })
    }

    fn map(&mut self, depth: usize, build: bool) -> Result<Value<'a>, Failure> {
        let (mut entries, mut merged): (Vec<Field>, Vec<Field>) = (Vec::new(), Vec::new());
        while let Some(key) = self.child(depth, build)? {
            let build = build && key.text().is_some_and(|key| !UNREAD.contains(&key));
            let Some(value) = self.child(depth, build)?.filter(|_| build) else { continue };
            match key.value {
                Value::Plain(key) if key == "<<" => {
                    // Unlike an alias, a merge copies.
                    for source in [&value].into_iter().chain(value.items()) {
                        self.count(source.mark, depth, source.entries().len())?;
                        merged.extend_from_slice(source.entries());
                    }
                }
                Value::Plain(key) | Value::Quoted(key) => entries.push((key, value)),
                _ => {}
            }
        }
        if !build {
            return Ok(Value::Null);
        }
        let second = |name| entries.iter().filter(|(key, _)| key == name).nth(1);
        if let (0, Some((_, kind)), Some(_)) = (depth, second("kind"), second("metadata")) {
            return Err((kind.mark, YamlError::Unseparated));
        }
        // Of two equal keys kubectl takes the last. Of merged ones the first counts, and only where there is no other.
        entries.reverse();
        entries.append(&mut merged);
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Ok(Value::Map(entries.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with<T>(text: &str, look: impl FnOnce(Vec<Result<Node, Failure>>) -> T) -> T {
        look(Documents::new(text, Mark::default(), &mut alias_budget(text)).collect())
    }

    fn value(text: &str, path: &str) -> String {
        with(text, |documents| documents[0].as_ref().unwrap().text_at(path).unwrap().to_owned())
    }

    fn fault(text: &str) -> YamlError {
        with(text, |documents| documents[0].clone().unwrap_err().1)
    }

    #[test]
    fn the_last_own_key_wins_and_then_the_first_merged() {
        let text = "a: &a {x: a, y: a}\nb: &b {y: b, z: b}\nc: {x: 1, x: 2, <<: [*a, *b]}";
        assert_eq!(["c.x", "c.y", "c.z"].map(|path| value(text, path)), ["2", "a", "b"]);
    }

    #[test]
    fn an_anchor_in_a_schema_is_still_built() {
        assert_eq!(value("openAPIV3Schema: {deep: &a {x: 1}}\nb: *a", "b.x"), "1");
    }

    #[test]
    fn aliases_cannot_loop_or_nest_past_the_limit() {
        assert_eq!(fault("a: &a [*a]"), YamlError::Syntax("an anchor contains itself".into()));
        let chain: String = (1..300).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
        assert_eq!(fault(&format!("a0: &a0 x\n{chain}")), YamlError::TooDeep);
    }

    #[test]
    fn a_long_text_counts_as_often_as_it_is_aliased() {
        assert_eq!(fault(&format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a,".repeat(1000))), YamlError::AliasBomb);
    }

    #[test]
    fn reading_goes_on_after_a_broken_document() {
        with("a: [1\n---\nb: {{ x }}\n---\nc: 3\n", |documents| {
            assert_eq!(documents.iter().map(Result::is_ok).collect::<Vec<_>>(), [false, false, true]);
            assert_eq!(documents[2].as_ref().unwrap().get("c").unwrap().mark.line, 4);
        });
    }
}
