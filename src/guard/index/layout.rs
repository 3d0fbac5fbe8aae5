//! The facts that the index holds, and how they are cut into shards.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::Range;
use crate::evidence::cache::Key;

/// A shard is split past this size. A larger one takes so long to write and to reach the policy that a client can
/// overtake it; smaller ones make more, and each costs every configuration write an evaluation.
pub const SPLIT_BYTES: usize = 24 << 10;
/// One that cannot be split is given up at this size.
pub const FULL_BYTES: usize = 2 * SPLIT_BYTES;

/// A Service's entry, or a young namespace's time, by its key.
#[derive(Default)]
pub struct Lines(pub BTreeMap<Key, Box<str>>);

impl Lines {
    pub fn within(&self, range: &Range) -> impl Iterator<Item = (&str, &str)> + use<'_> {
        let end =
            if range.to.is_empty() { Bound::Unbounded } else { Bound::Excluded(range.to.as_str().max(&range.from)) };
        self.0.range::<str, _>((Bound::Included(range.from.as_str()), end)).map(|(key, value)| (&**key, &**value))
    }

    pub fn bytes(&self, range: &Range) -> usize {
        self.within(range).map(line_bytes).sum()
    }
}

fn line_bytes((key, value): (&str, &str)) -> usize {
    key.len() + value.len() + 2
}

/// Where each shard but the first begins.
pub struct Layout(BTreeSet<String>);

impl Layout {
    /// Goes on from the shards that exist, whatever gaps and overlaps they have.
    pub fn resume<'a>(ranges: impl Iterator<Item = &'a Range>) -> Self {
        Self(ranges.map(|range| range.from.clone()).filter(|from| !from.is_empty()).collect())
    }

    pub fn ranges(&self) -> Vec<Range> {
        let (starts, ends) = (self.0.iter().cloned(), self.0.iter().cloned());
        let starts = [String::new()].into_iter().chain(starts);
        starts.zip(ends.chain([String::new()])).map(|(from, to)| Range { from, to }).collect()
    }

    /// Joins neighbours that have become small, and splits what has grown, into at most `max_shards`.
    pub fn balance(&mut self, lines: &Lines, max_shards: usize) {
        let mut joined = usize::MAX;
        for range in self.ranges() {
            let bytes = lines.bytes(&range);
            let too_many = self.0.len() >= max_shards;
            joined = joined.saturating_add(bytes);
            if !((joined < SPLIT_BYTES / 2 || too_many) && self.0.remove(&range.from)) {
                joined = bytes;
            }
        }
        for range in self.ranges() {
            let bytes = lines.bytes(&range);
            if bytes > SPLIT_BYTES {
                // Leave room to grow.
                let part = bytes / bytes.div_ceil(SPLIT_BYTES * 3 / 4);
                let mut filled = 0;
                for line in lines.within(&range) {
                    if filled > part && self.0.len() + 1 < max_shards {
                        self.0.insert(line.0.to_owned());
                        filled = 0;
                    }
                    filled += line_bytes(line);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(count: usize) -> Lines {
        Lines((0..count).map(|n| (format!("team-{}/service-{n}", n % 50).into(), "443".into())).collect())
    }

    fn balanced(mut layout: Layout, lines: &Lines, max_shards: usize) -> Layout {
        layout.balance(lines, max_shards);
        let ranges = layout.ranges();
        layout.balance(lines, max_shards);
        assert_eq!(layout.ranges(), ranges, "a balanced layout stays");
        layout
    }

    #[test]
    fn shards_split_as_the_cluster_grows_and_join_as_it_shrinks() {
        let many = lines(10_000);
        let layout = balanced(Layout::resume([].iter()), &many, 64);
        assert!(layout.ranges().iter().all(|range| many.bytes(range) <= SPLIT_BYTES));
        for key in many.0.keys() {
            assert_eq!(layout.ranges().iter().filter(|range| range.covers(key)).count(), 1);
        }
        assert_eq!(balanced(layout, &lines(100), 64).ranges(), [Range::default()]);
    }

    #[test]
    fn there_are_never_more_shards_than_allowed() {
        let many = lines(10_000);
        let layout = balanced(Layout::resume([].iter()), &many, 8);
        assert_eq!(layout.ranges().len(), 8);
        assert_eq!(balanced(layout, &many, 3).ranges().len(), 3);
    }
}
