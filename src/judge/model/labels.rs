//! The labels of an object.

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;
