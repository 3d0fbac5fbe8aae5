//! Helm values, put together as Helm does for `--values` and `--set`.

use serde_json::{Value, json};

use crate::evidence::files::yaml::json;

/// Helm's limits.
const MAX_INDEX: usize = 65536;
const MAX_DEPTH: usize = 30;

/// A file that holds one map, or nothing. The error quotes none of it.
pub fn parse(text: &str) -> Result<Value, String> {
    let documents = json::parse(text).map_err(|(mark, _)| format!("line {} is not valid YAML", mark.line + 1))?;
    let mut all = json!({});
    for document in documents {
        if !document.is_object() {
            return Err("it is not a YAML map".into());
        }
        merge(&mut all, document);
    }
    Ok(all)
}

/// Maps are merged, and anything else is replaced. A null stays, so that Helm drops the chart's default.
pub fn merge(values: &mut Value, over: Value) {
    match (values, over) {
        (Value::Object(values), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(values.entry(key).or_insert(Value::Null), value))
        }
        (values, over) => *values = over,
    }
}

/// A value of `--set`, or with `as_string` of `--set-string`.
pub fn typed(text: &str, as_string: bool) -> Value {
    if let Some(items) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        return items.split(',').map(|item| typed(item.trim_start_matches('{'), as_string)).collect();
    }
    match text.to_ascii_lowercase().as_str() {
        _ if as_string => {}
        "true" => return true.into(),
        "false" => return false.into(),
        "null" => return Value::Null,
        _ if let (Ok(number), true) = (text.parse::<i64>(), text == "0" || !text.starts_with('0')) => {
            return number.into();
        }
        _ => {}
    }
    text.replace("\\,", ",").into()
}

enum Step {
    Key(String),
    Index(usize),
}

/// Sets the value at a path such as `a.b[0].c\.d`.
pub fn set(values: &mut Value, path: &str, value: Value) -> Result<(), String> {
    let steps = steps(path).ok_or_else(|| format!("{path:?} is not a valid path to a Helm value"))?;
    let mut place = values;
    for step in steps {
        place = match step {
            Step::Key(key) => {
                if !place.is_object() {
                    *place = json!({});
                }
                &mut place[key]
            }
            Step::Index(index) => {
                let mut items = if let Value::Array(items) = place.take() { items } else { Vec::new() };
                items.resize(items.len().max(index + 1), Value::Null);
                *place = items.into();
                &mut place[index]
            }
        };
    }
    *place = value;
    Ok(())
}

fn steps(path: &str) -> Option<Vec<Step>> {
    let (mut steps, mut key, mut rest) = (Vec::new(), String::new(), path.chars().chain(['.']));
    while let Some(c) = rest.next() {
        match c {
            '\\' => key.push(rest.next()?),
            '.' | '[' if !key.is_empty() => steps.push(Step::Key(std::mem::take(&mut key))),
            '.' | '[' => {}
            _ => key.push(c),
        }
        if c == '[' {
            let index = String::from_iter(rest.by_ref().take_while(|c| *c != ']'));
            steps.push(Step::Index(index.parse().ok().filter(|index| *index <= MAX_INDEX)?));
        }
    }
    (matches!(steps.first(), Some(Step::Key(_))) && steps.len() <= MAX_DEPTH).then_some(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_are_merged_and_lists_replaced() {
        let mut values = json!({"a": {"b": 1, "c": [1, 2]}, "d": 1});
        merge(&mut values, json!({"a": {"c": [3]}, "d": null}));
        assert_eq!(values, json!({"a": {"b": 1, "c": [3]}, "d": null}));
    }

    #[test]
    fn a_path_has_keys_indexes_and_escapes() {
        let mut values = json!({"a": {"keep": 1}});
        set(&mut values, r"a.list[1].x\.y", 2.into()).unwrap();
        assert_eq!(values, json!({"a": {"keep": 1, "list": [null, {"x.y": 2}]}}));
        for path in ["", "[0]", "a[x]", "a[99999999]"] {
            assert!(set(&mut values, path, 1.into()).is_err(), "{path}");
        }
    }

    #[test]
    fn a_value_has_the_type_that_set_gives_it() {
        let all = ["443", "0443", "True", "null", "1.5", "{a,1}"].map(|text| typed(text, false));
        assert_eq!(json!(all), json!([443, "0443", true, null, "1.5", ["a", 1]]));
        assert_eq!(typed("443", true), "443");
    }
}
