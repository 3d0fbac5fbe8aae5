//! Amounts of CPU, memory and the like, as pods request and nodes offer them.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Resources(pub BTreeMap<String, f64>);

impl From<BTreeMap<String, String>> for Resources {
    fn from(quantities: BTreeMap<String, String>) -> Self {
        Self(quantities.into_iter().filter_map(|(name, text)| Some((name, quantity(&text)?))).collect())
    }
}

impl Resources {
    pub fn get(&self, name: &str) -> f64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, amount)| *self.0.entry(name.clone()).or_default() += amount);
    }

    pub fn raise_to(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, amount)| _ = self.0.insert(name.clone(), self.get(name).max(*amount)));
    }
}

/// In thousandths, so that sums of CPU are whole numbers and compare exactly.
pub(super) fn quantity(text: &str) -> Option<f64> {
    const POWERS: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
    let power = |suffix: &str| POWERS.iter().position(|it| it.eq_ignore_ascii_case(suffix)).map(|it| it as i32 + 1);
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let factor = match suffix {
        "" => 1e3,
        "m" => 1.0,
        "u" => 1e-3,
        "n" => 1e-6,
        _ => match suffix.strip_suffix('i') {
            Some(binary) => 1e3 * 1024_f64.powi(power(binary)?),
            None => 1e3 * 1000_f64.powi(power(suffix)?),
        },
    };
    Some((number.parse::<f64>().ok()? * factor).round())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_quantity_is_read() {
        for (text, units) in
            [("100m", 0.1), ("2", 2.0), ("1.5Gi", 1610612736.0), ("1Ki", 1024.0), ("3M", 3e6), ("12e3", 12e3)]
        {
            assert_eq!(quantity(text), Some(units * 1e3), "{text}");
        }
    }
}
