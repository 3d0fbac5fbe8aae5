//! One quick pass over a review as it arrives, ahead of the parser.
//!
//! Nearly all of a large review is the schema of a CRD, twice. Cutting it out here means that it is looked at once,
//! and neither stored nor built. The pass also finds where the two objects are, so that the parser reads each only once.

use std::ops::Range;

use wide::u8x64;

use super::Invalid;

/// The API server's own decoder goes to 10,000; real schemas stay under 100.
pub const MAX_DEPTH: usize = 1000;
/// The depth of the fields of a review's `request`.
const IN_REQUEST: usize = 2;
/// So many bytes are looked at together.
const BLOCK: usize = 64;

/// The same JSON, with `null` for each value that is not read. Whatever else is wrong with it is left for the parser to name.
#[derive(Default)]
pub struct Skimmed {
    kept: Vec<u8>,
    strings: Strings,
    depth: usize,
    deepest: usize,
    /// The depth of the value that is being passed over.
    unread: Option<usize>,
    /// Which object is being read, and where in `kept` it begins.
    open: Option<(usize, usize)>,
    /// Where in `kept` the request's `object` and `oldObject` are.
    objects: [Option<Range<usize>>; 2],
}

#[derive(PartialEq)]
enum Field {
    Unread,
    /// By its place in `Skimmed::objects`.
    Object(usize),
    Other,
}

/// A review in pieces, each of which is JSON.
pub(super) struct Parts<'a> {
    /// With `null` in place of the two objects.
    pub review: String,
    pub object: Option<&'a str>,
    pub old_object: Option<&'a str>,
}

impl Skimmed {
    /// Makes room for a review of this size, so that none is copied as it grows.
    pub fn reserve(&mut self, bytes: usize) {
        self.kept.reserve_exact(bytes.saturating_sub(self.kept.len()));
    }

    /// Takes the next piece, which may end anywhere.
    pub fn push(&mut self, piece: &[u8]) {
        // Where the part begins that is yet to be copied.
        let mut from = 0;
        for (number, block) in piece.chunks(BLOCK).enumerate() {
            let mut brackets = self.strings.brackets_outside(block);
            while brackets != 0 {
                let at = number * BLOCK + brackets.trailing_zeros() as usize;
                brackets &= brackets - 1;
                if matches!(piece[at], b'{' | b'[') {
                    // To copy at every bracket is slow. A key that is not found may begin in an earlier piece.
                    let may_matter = || last_key(&piece[from..at]).is_none_or(|key| self.field(key) != Field::Other);
                    if self.unread.is_none() && may_matter() {
                        self.kept.extend_from_slice(&piece[from..at]);
                        from = at;
                        self.begin_value();
                    }
                    self.depth += 1;
                    self.deepest = self.deepest.max(self.depth);
                } else {
                    self.depth = self.depth.saturating_sub(1);
                    if self.unread.take_if(|unread| *unread == self.depth).is_some() {
                        self.kept.extend_from_slice(b"null");
                        from = at + 1;
                    } else if let Some((which, start)) = self.open.take_if(|_| self.depth == IN_REQUEST) {
                        self.objects[which] = Some(start..self.kept.len() + at + 1 - from);
                    }
                }
            }
        }
        if self.unread.is_none() {
            self.kept.extend_from_slice(&piece[from..]);
        }
    }

    /// A bracket opens at the end of `kept`.
    fn begin_value(&mut self) {
        match last_key(&self.kept).map_or(Field::Other, |key| self.field(key)) {
            Field::Unread => self.unread = Some(self.depth),
            Field::Object(which) => self.open = Some((which, self.kept.len())),
            Field::Other => {}
        }
    }

    fn field(&self, key: &[u8]) -> Field {
        match (self.depth, key) {
            // A CRD's schema and names, and the list of the fields that a manager owns.
            (_, b"openAPIV3Schema" | b"acceptedNames" | b"fieldsV1") => Field::Unread,
            (IN_REQUEST, b"requestKind" | b"requestResource") => Field::Unread,
            (IN_REQUEST, b"object") => Field::Object(0),
            (IN_REQUEST, b"oldObject") => Field::Object(1),
            _ => Field::Other,
        }
    }

    pub(super) fn parts(&self) -> Result<Parts<'_>, Invalid> {
        if self.deepest > MAX_DEPTH {
            return Err(Invalid::TooDeep);
        }
        let json = str::from_utf8(&self.kept)?;
        let [object, old_object] = self.objects.clone().map(|range| range.map(|range| &json[range]));
        let mut in_order = self.objects.clone();
        in_order.sort_by_key(|range| range.as_ref().map(|range| range.start));
        let cut: usize = in_order.iter().flatten().map(Range::len).sum();
        let (mut review, mut from) = (String::with_capacity(json.len() - cut + 2 * "null".len()), 0);
        for range in in_order.into_iter().flatten() {
            review.extend([&json[from..range.start], "null"]);
            from = range.end;
        }
        review.push_str(&json[from..]);
        Ok(Parts { review, object, old_object })
    }
}

/// The key with whose colon `json` ends.
fn last_key(json: &[u8]) -> Option<&[u8]> {
    let json = json.trim_ascii_end().strip_suffix(b":")?.trim_ascii_end().strip_suffix(b"\"")?;
    Some(&json[json.iter().rposition(|byte| *byte == b'"')? + 1..])
}

/// How the previous block ended.
#[derive(Default)]
struct Strings {
    in_string: bool,
    in_escape: bool,
}

impl Strings {
    /// The brackets of the next block that are in no string: a bit for each byte, the first byte's lowest.
    fn brackets_outside(&mut self, block: &[u8]) -> u64 {
        let last = 1 << (block.len() - 1);
        let block = u8x64::from_array(block.try_into().unwrap_or_else(|_| {
            let mut padded = [b' '; BLOCK];
            padded[..block.len()].copy_from_slice(block);
            padded
        }));
        let places = |block: u8x64, byte| block.simd_eq(u8x64::splat(byte)).to_bitmask();

        let mut escaped = u64::from(std::mem::take(&mut self.in_escape));
        let mut backslashes = places(block, b'\\') & !escaped;
        while backslashes != 0 {
            let first = 1 << backslashes.trailing_zeros();
            escaped |= first << 1;
            backslashes &= !(first | escaped);
            self.in_escape = first == last;
        }
        let quotes = places(block, b'"') & !escaped;
        // Each bit becomes the parity of the quotes up to it.
        let odd = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |odd, shift| odd ^ (odd << shift));
        let inside = if self.in_string { !odd } else { odd };
        self.in_string = inside & last != 0;

        // This bit turns square brackets into curly ones.
        let curly = block | u8x64::splat(0x20);
        (places(curly, b'{') | places(curly, b'}')) & !inside
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skimmed(json: &str, piece: usize) -> Skimmed {
        let mut skimmed = Skimmed::default();
        json.as_bytes().chunks(piece).for_each(|piece| skimmed.push(piece));
        skimmed
    }

    fn skim(json: &str, piece: usize) -> Result<String, Invalid> {
        Ok(skimmed(json, piece).parts()?.review)
    }

    #[test]
    fn the_objects_are_found_in_either_order_and_with_any_spacing() {
        let json = r#"{"request":{"oldObject" : {"é":{"object":[1]},"fieldsV1":{"a":1}},"options":{"object":{}},
            "object":
            {"oldObject":{}}}}"#;
        for piece in 1..=json.len() {
            let skimmed = skimmed(json, piece);
            let Parts { review, object, old_object } = skimmed.parts().unwrap();
            let review: String = review.split_whitespace().collect();
            assert_eq!(review, r#"{"request":{"oldObject":null,"options":{"object":{}},"object":null}}"#);
            assert_eq!(object, Some(r#"{"oldObject":{}}"#));
            assert_eq!(old_object, Some(r#"{"é":{"object":[1]},"fieldsV1":null}"#));
        }
    }

    #[test]
    fn a_review_that_ends_within_its_object_has_none() {
        let json = r#"{"request":{"object":{"spec":{}"#;
        let skimmed = skimmed(json, usize::MAX);
        let parts = skimmed.parts().unwrap();
        assert_eq!((parts.review.as_str(), parts.object), (json, None));
    }

    #[test]
    fn only_the_unread_is_cut_wherever_the_pieces_end() {
        let json = r#"{"a":"\"openAPIV3Schema\":{","openAPIV3Schema":{"x":["}\\",{"openAPIV3Schema":{}}]},"b":[1],"fieldsV1":{}}"#;
        let expected = r#"{"a":"\"openAPIV3Schema\":{","openAPIV3Schema":null,"b":[1],"fieldsV1":null}"#;
        for piece in 1..=json.len() {
            assert_eq!(skim(json, piece).unwrap(), expected);
        }
    }

    #[test]
    fn strings_and_escapes_carry_over_from_block_to_block() {
        for offset in 0..2 * BLOCK {
            for text in ["\"}", "\\", "\\\"]", "\\\\", "\n", &"\\".repeat(BLOCK), &"{é".repeat(BLOCK)] {
                let (padding, text) = (" ".repeat(offset), serde_json::to_string(text).unwrap());
                let with = |schema: &str| format!(r#"{padding}[{text},{{"openAPIV3Schema":{schema}}},{text}]"#);
                assert_eq!(skim(&with(&format!("{{{text}:[{text}]}}")), usize::MAX).unwrap(), with("null"));
            }
        }
    }

    #[test]
    fn nesting_is_limited_outside_strings() {
        assert!(skim(&"[".repeat(MAX_DEPTH), 100).is_ok());
        assert!(matches!(skim(&"[".repeat(MAX_DEPTH + 1), 100), Err(Invalid::TooDeep)));
        assert!(skim(&format!("\"{}\"", "[".repeat(2 * MAX_DEPTH)), 100).is_ok());
    }
}
