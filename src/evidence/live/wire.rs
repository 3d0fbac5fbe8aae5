//! Reading one object as two types.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// One JSON object read as two types, each skipping what it does not name.
pub(super) struct Both<A, B>(pub A, pub B);

impl<'de, A: DeserializeOwned, B: DeserializeOwned> Deserialize<'de> for Both<A, B> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(input)?.get();
        Ok(Self(serde_json::from_str(raw).map_err(Error::custom)?, serde_json::from_str(raw).map_err(Error::custom)?))
    }
}
