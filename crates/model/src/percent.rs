//! Parts of a card.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Quantity;

/// A whole percentage from 0 to 100.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "u64")]
pub struct Percent(u8);

/// A value that is not a whole percentage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it must be a whole percentage from 0 to 100")]
pub struct PercentError;

impl Percent {
    /// None of a card.
    pub const ZERO: Self = Self(0);
    /// All of a card.
    pub const ALL: Self = Self(100);

    /// The percentage, unless it is above 100.
    pub fn new(percent: u64) -> Option<Self> {
        u8::try_from(percent).ok().filter(|&p| p <= 100).map(Self)
    }

    /// The percentage, or all where it is above 100.
    pub fn clamped(percent: u64) -> Self {
        Self::new(percent).unwrap_or(Self::ALL)
    }

    /// The number, from 0 to 100.
    pub const fn get(self) -> u8 {
        self.0
    }
}

impl TryFrom<u64> for Percent {
    type Error = PercentError;

    fn try_from(percent: u64) -> Result<Self, PercentError> {
        Self::new(percent).ok_or(PercentError)
    }
}

impl FromStr for Percent {
    type Err = PercentError;

    fn from_str(text: &str) -> Result<Self, PercentError> {
        let number = text.trim().strip_suffix('%').unwrap_or(text);
        number.parse().ok().and_then(Quantity::whole).ok_or(PercentError)?.try_into()
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}%", self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_percentages_in_range_are_read() {
        assert_eq!("25".parse(), Ok(Percent(25)));
        assert_eq!(" 100 % ".parse(), Ok(Percent::ALL));
        for text in ["101", "356", "-1", "12.5", "0.25", "half", ""] {
            assert_eq!(text.parse::<Percent>(), Err(PercentError), "{text}");
        }
        assert!(serde_json::from_str::<Percent>("101").is_err());
    }
}
