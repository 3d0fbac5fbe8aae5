//! How alike two names are.

use std::collections::BTreeSet;

/// How alike two names must be, from 0 to 1, for one to count as a typo of the other.
const SIMILAR: f64 = 0.75;

/// Words that the names of unrelated products share.
const COMMON_WORDS: [&str; 15] = [
    "admission",
    "api",
    "apiserver",
    "controller",
    "k8s",
    "kube",
    "kubernetes",
    "manager",
    "mutating",
    "operator",
    "server",
    "service",
    "svc",
    "system",
    "validating",
];
fn is_distinctive(word: &&str) -> bool {
    word.len() > 2 && !word.starts_with("webhook") && !COMMON_WORDS.contains(word)
}

/// Whether the name has only words that unrelated products share.
pub fn is_generic(name: &str) -> bool {
    !name.split('-').any(|word| is_distinctive(&word))
}

pub fn distinctive_words(name: &str) -> BTreeSet<&str> {
    name.split('-').filter(is_distinctive).collect()
}

pub fn shares_a_word(one: &str, other: &str) -> bool {
    !distinctive_words(one).is_disjoint(&distinctive_words(other))
}

pub fn is_similar(one: &str, other: &str) -> bool {
    let has_words_of = |long: &str, short: &str| short.split('-').all(|word| long.split('-').any(|own| own == word));
    is_comparable(one, other) && (has_words_of(one, other) || has_words_of(other, one) || is_typo_of(one, other))
}

pub fn is_typo_of(one: &str, other: &str) -> bool {
    is_comparable(one, other)
        && strsim::normalized_damerau_levenshtein(&one.to_lowercase(), &other.to_lowercase()) >= SIMILAR
}

/// No Service has a longer name, and comparing takes the product of the lengths.
fn is_comparable(one: &str, other: &str) -> bool {
    one.len().max(other.len()) <= 2 * 63
}
