//! One quick pass over a review, ahead of the parser.
//!
//! Nearly all of a large review is the schema of a CRD, twice. Cutting it out here means that it is looked at once,
//! and never built.

use std::borrow::Cow;

use super::Invalid;

/// The API server's own decoder goes to 10,000; real schemas stay under 100.
pub const MAX_DEPTH: usize = 1000;

/// The same JSON, with `null` for each schema. Whatever else is wrong with it is left for the parser to name.
pub fn skim(json: &[u8]) -> Result<Cow<'_, [u8]>, Invalid> {
    let mut kept = Vec::new();
    // Where the part that is yet to be copied begins, and the depth of the schema being passed over.
    let (mut from, mut schema) = (0, None);
    let (mut at, mut depth) = (0, 0usize);
    while let Some(&byte) = json.get(at) {
        match byte {
            b'"' => at = string_end(json, at + 1),
            b'{' | b'[' => {
                if schema.is_none() && json[..at].ends_with(br#""openAPIV3Schema":"#) {
                    kept.extend_from_slice(&json[from..at]);
                    (from, schema) = (at, Some(depth));
                }
                depth += 1;
                if depth > MAX_DEPTH {
                    return Err(Invalid::TooDeep);
                }
            }
            b'}' | b']' => {
                depth = depth.saturating_sub(1);
                if schema.take_if(|schema| *schema == depth).is_some() {
                    kept.extend_from_slice(b"null");
                    from = at + 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    if kept.is_empty() {
        return Ok(json.into());
    }
    kept.extend_from_slice(&json[from..]);
    Ok(kept.into())
}

/// The place of the quote that closes the string whose content begins `at`.
fn string_end(json: &[u8], mut at: usize) -> usize {
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found;
        if json[at] == b'"' {
            return at;
        }
        at += 2;
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_schemas_are_cut() {
        let json = r#"{"a":"\"openAPIV3Schema\":{","openAPIV3Schema":{"x":["}\\",{"openAPIV3Schema":{}}]},"b":[1]}"#;
        let expected = r#"{"a":"\"openAPIV3Schema\":{","openAPIV3Schema":null,"b":[1]}"#;
        assert_eq!(String::from_utf8_lossy(&skim(json.as_bytes()).unwrap()), expected);
    }

    #[test]
    fn nesting_is_limited_outside_strings() {
        assert!(skim("[".repeat(MAX_DEPTH).as_bytes()).is_ok());
        assert!(matches!(skim("[".repeat(MAX_DEPTH + 1).as_bytes()), Err(Invalid::TooDeep)));
        assert!(skim(format!("\"{}\"", "[".repeat(2 * MAX_DEPTH)).as_bytes()).is_ok());
    }
}
