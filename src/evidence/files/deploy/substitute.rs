//! The `${VARIABLE}` of Flux's `postBuild`. The variables never come from the environment.

use globset::Glob;

/// For a value that is not known. It is valid in a name, a label and a URL.
pub const STAND_IN: &str = "unknown-value";
/// The most that variables may add to one object, which is about twice what etcd stores.
const MAX_GROWTH: usize = 3 << 20;
const MAX_DEPTH: usize = 20;
/// Trimming by a pattern tries every length.
const MAX_TRIMMED: usize = 1000;

pub enum Lookup {
    /// Empty if it is not set.
    Set(String),
    /// With the reason.
    Unknown(String),
}

#[derive(Debug, thiserror::Error)]
#[error("its variables add more than the limit of {} MiB to one object", MAX_GROWTH >> 20)]
pub struct TooLarge;

/// Gives the text, and the reason if it is only a guess.
pub fn expand(text: &str, lookup: impl FnMut(&str) -> Lookup) -> Result<(String, Option<String>), TooLarge> {
    let mut expansion = Expansion { lookup, caveat: None, room: MAX_GROWTH };
    Ok((expansion.text(text, 0)?, expansion.caveat))
}

/// The name of the first `${NAME}` or `${NAME:=default}`.
pub fn first_variable(text: &str) -> Option<&str> {
    text.split("${").skip(1).find_map(|rest| {
        let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
        (!name.is_empty() && ["}", ":=", ":-"].iter().any(|end| after.starts_with(end))).then_some(name)
    })
}

struct Expansion<F> {
    lookup: F,
    caveat: Option<String>,
    room: usize,
}

impl<F: FnMut(&str) -> Lookup> Expansion<F> {
    fn text(&mut self, mut rest: &str, depth: usize) -> Result<String, TooLarge> {
        let mut done = String::new();
        while let Some((before, after)) = rest.split_once('$') {
            done += before;
            if !after.starts_with('{') {
                // `$$` is an escaped `$`.
                done.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            }
            let Some(end) = closing_brace(after).filter(|_| depth < MAX_DEPTH) else { return Ok(done + "$" + after) };
            let value = self.expression(&after[1..end], depth)?;
            self.room = self.room.checked_sub(value.len()).ok_or(TooLarge)?;
            done += &value;
            rest = &after[end + 1..];
        }
        Ok(done + rest)
    }

    fn expression(&mut self, inside: &str, depth: usize) -> Result<String, TooLarge> {
        if let Some(name) = inside.strip_prefix('#') {
            return Ok(self.expression(name.trim_start_matches('#'), depth)?.len().to_string());
        }
        let (name, operation) =
            inside.split_at(inside.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(inside.len()));
        let default = [":=", ":-", "=", ":?", ":+"].iter().find_map(|operator| operation.strip_prefix(operator));
        let value = match (self.lookup)(name) {
            Lookup::Set(value) => value,
            Lookup::Unknown(reason) => {
                self.caveat.get_or_insert(reason);
                if default.is_some() { String::new() } else { STAND_IN.into() }
            }
        };
        match default {
            Some(default) if value.is_empty() => self.text(default, depth + 1),
            Some(_) => Ok(value),
            None => {
                let operation = self.text(operation, depth + 1)?;
                if value.len().saturating_mul(operation.len()) > self.room {
                    return Err(TooLarge);
                }
                Ok(apply(&value, &operation).unwrap_or_else(|| {
                    self.caveat.get_or_insert_with(|| format!("lint cannot work out an expression with ${{{name}}}"));
                    STAND_IN.into()
                }))
            }
        }
    }
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0;
    text.bytes().enumerate().position(|(at, byte)| {
        open += i32::from(byte == b'{' && (at == 0 || text.as_bytes()[at - 1] == b'$')) - i32::from(byte == b'}');
        open == 0
    })
}

/// The string functions of bash that Flux has.
fn apply(value: &str, operation: &str) -> Option<String> {
    let (first, others) = value.split_at(value.ceil_char_boundary(1.min(value.len())));
    let operators = ["^^", "^", ",,", ",", "//", "/#", "/%", "/", "##", "#", "%%", "%", ":", ""];
    let (operator, argument) = operators.iter().find_map(|it| Some((*it, operation.strip_prefix(it)?)))?;
    let (old, new) = argument.split_once('/').unwrap_or((argument, ""));
    Some(match operator {
        "" if argument.is_empty() => value.into(),
        "^^" => value.to_uppercase(),
        "^" => first.to_uppercase() + others,
        ",," => value.to_lowercase(),
        "," => first.to_lowercase() + others,
        "//" => value.replace(old, new),
        "/" => value.replacen(old, new, 1),
        "/#" => value.strip_prefix(old).map_or(value.into(), |rest| format!("{new}{rest}")),
        "/%" => value.strip_suffix(old).map_or(value.into(), |rest| format!("{rest}{new}")),
        "#" | "##" | "%" | "%%" if value.len() <= MAX_TRIMMED => {
            let pattern = Glob::new(argument).ok()?.compile_matcher();
            let cuts = (0..=value.len()).filter_map(|at| value.split_at_checked(at));
            let kept = cuts.filter_map(|(head, tail)| match operator.starts_with('#') {
                true => pattern.is_match(head).then_some(tail),
                false => pattern.is_match(tail).then_some(head),
            });
            let kept =
                if operator.len() == 2 { kept.min_by_key(|it| it.len()) } else { kept.max_by_key(|it| it.len()) };
            kept.unwrap_or(value).into()
        }
        ":" => {
            let (start, length) =
                argument.split_once(':').map_or((argument, None), |(start, length)| (start, Some(length)));
            let length = length.map_or(Some(usize::MAX), |length| length.parse().ok())?;
            value.chars().skip(start.parse().ok()?).take(length).collect()
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> (String, Option<String>) {
        let lookup = |name: &str| match name {
            "A" => Lookup::Set("one.two.three".into()),
            "HIDDEN" => Lookup::Unknown("it is encrypted".into()),
            _ => Lookup::Set(String::new()),
        };
        expand(text, lookup).unwrap()
    }

    #[test]
    fn an_unknown_value_gives_a_guess_and_says_so() {
        assert_eq!(expanded("${HIDDEN}.example"), ("unknown-value.example".into(), Some("it is encrypted".into())));
        assert_eq!(expanded("${HIDDEN:=443}"), ("443".into(), Some("it is encrypted".into())));
        assert_eq!(expanded("${A:=${HIDDEN}}"), ("one.two.three".into(), None));
    }

    #[test]
    fn the_environment_is_not_read_and_an_open_brace_stays() {
        assert_eq!(expanded("[${PATH}] ${A").0, "[] ${A");
    }

    #[test]
    fn a_value_cannot_be_repeated_without_end() {
        assert!(expand(&"${A}".repeat(10_000), |_| Lookup::Set("x".repeat(1000))).is_err());
    }
}
