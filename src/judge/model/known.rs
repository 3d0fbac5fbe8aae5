//! A fact that may not have been read.

/// Unknown is not missing: only a read that succeeded can prove an absence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Known<T> {
    Unknown,
    Missing,
    Present(T),
}

impl<T> Known<T> {
    pub fn present(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }
}

/// The answer of a read that succeeded.
impl<T> From<Option<T>> for Known<T> {
    fn from(found: Option<T>) -> Self {
        found.map_or(Self::Missing, Self::Present)
    }
}
