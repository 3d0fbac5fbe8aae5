//! Which of several sources belong together, judged by their places in the folder tree.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;

/// Sources, by their numbers.
type Sources = Vec<usize>;

pub struct Nearness {
    /// The position of each source, with a number for each name.
    positions: Vec<Vec<usize>>,
    /// For some other sources and candidates: how near each candidate is to the nearest source that would choose it.
    claims: RefCell<HashMap<(Sources, Sources), Vec<usize>>>,
}

impl Nearness {
    pub fn new(positions: &[PathBuf]) -> Self {
        let mut numbers = HashMap::new();
        let mut number = |name| {
            let next = numbers.len();
            *numbers.entry(name).or_insert(next)
        };
        let positions = positions.iter().map(|position| position.iter().map(&mut number).collect()).collect();
        Self { positions, claims: RefCell::default() }
    }

    fn of(&self, one: usize, other: usize) -> usize {
        let shared = self.positions[one].iter().zip(&self.positions[other]).take_while(|(one, other)| one == other);
        if one == other { usize::MAX } else { shared.count() }
    }

    /// Those of the `candidates` that are nearest to `source`. A candidate does not count if one of the `other_sources` would
    /// choose it too, and is nearer to it.
    pub fn nearest(&self, source: usize, other_sources: &[usize], candidates: &[usize]) -> Sources {
        if candidates.contains(&source) {
            return vec![source];
        }
        let mut claims = self.claims.borrow_mut();
        let claims = claims
            .entry((other_sources.into(), candidates.into()))
            .or_insert_with(|| self.claims(other_sources, candidates));
        let all = candidates.iter().zip(claims.iter()).map(|(it, claim)| (*it, self.of(source, *it), *claim));
        let free = Vec::from_iter(all.filter(|(_, own, claim)| own >= claim));
        let best = free.iter().map(|(_, own, _)| *own).max();
        free.into_iter().filter(|(_, own, _)| Some(*own) == best).map(|(candidate, ..)| candidate).collect()
    }

    fn claims(&self, other_sources: &[usize], candidates: &[usize]) -> Vec<usize> {
        let mut claims = vec![0; candidates.len()];
        for other in other_sources {
            let all = Vec::from_iter(candidates.iter().map(|candidate| self.of(*other, *candidate)));
            let best = all.iter().copied().max();
            for (claim, own) in claims.iter_mut().zip(all).filter(|(_, own)| Some(*own) == best) {
                *claim = own.max(*claim);
            }
        }
        claims
    }
}
