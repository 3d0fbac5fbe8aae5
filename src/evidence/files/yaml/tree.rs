//! A YAML value that knows its place.

use std::borrow::Cow;
use std::rc::Rc;

use super::mark::Mark;

#[derive(Clone, Debug)]
pub struct Node<'a> {
    pub mark: Mark,
    pub value: Value<'a>,
}

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    /// Unquoted, and so perhaps a number or a boolean.
    Plain(Cow<'a, str>),
    Quoted(Cow<'a, str>),
    List(Rc<[Node<'a>]>),
    /// Sorted by key, with merge keys resolved.
    Map(Rc<[Field<'a>]>),
}

pub type Field<'a> = (Cow<'a, str>, Node<'a>);

impl<'a> Node<'a> {
    /// The value at a dotted path, unless it is null.
    pub fn get(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, |node, key| {
            let entries = node.entries();
            let found = &entries[entries.binary_search_by(|(own, _)| (**own).cmp(key)).ok()?].1;
            (!matches!(found.value, Value::Null)).then_some(found)
        })
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.get(path)?.text()
    }

    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn items_at(&self, path: &str) -> &[Self] {
        self.get(path).map_or(&[], Self::items)
    }

    pub fn entries(&self) -> &[Field<'a>] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }
}
