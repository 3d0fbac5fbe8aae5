//! One quick pass over a review as it arrives, ahead of the parser.
//!
//! Nearly all of a large review is the schema of a CRD, twice. Cutting it out here means that it is looked at once,
//! and neither stored nor built.

use wide::u8x64;

use super::Invalid;

/// The API server's own decoder goes to 10,000; real schemas stay under 100.
pub const MAX_DEPTH: usize = 1000;
/// The keys of what no check reads: a CRD's schema, and the list of the fields that a manager owns.
const UNREAD: [&[u8]; 2] = [br#""openAPIV3Schema":"#, br#""fieldsV1":"#];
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
                    if self.unread.is_none() {
                        self.kept.extend_from_slice(&piece[from..at]);
                        from = at;
                        self.unread = UNREAD.iter().any(|key| self.kept.ends_with(key)).then_some(self.depth);
                    }
                    self.depth += 1;
                    self.deepest = self.deepest.max(self.depth);
                } else {
                    self.depth = self.depth.saturating_sub(1);
                    if self.unread.take_if(|unread| *unread == self.depth).is_some() {
                        self.kept.extend_from_slice(b"null");
                        from = at + 1;
                    }
                }
            }
        }
        if self.unread.is_none() {
            self.kept.extend_from_slice(&piece[from..]);
        }
    }

    pub(super) fn json(&self) -> Result<&[u8], Invalid> {
        if self.deepest > MAX_DEPTH { Err(Invalid::TooDeep) } else { Ok(&self.kept) }
    }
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

    fn skim(json: &str, piece: usize) -> Result<String, Invalid> {
        let mut skimmed = Skimmed::default();
        json.as_bytes().chunks(piece).for_each(|piece| skimmed.push(piece));
        Ok(String::from_utf8_lossy(skimmed.json()?).into())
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
