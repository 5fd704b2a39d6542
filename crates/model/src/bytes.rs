//! Amounts of memory.

use std::{fmt, iter::Sum, ops::Add, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Percent, Quantity, QuantityError, quantity::split_unit};

/// An amount of memory. Its arithmetic saturates, so an absurd size can never wrap into a small one.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Bytes(u64);

/// Why some text is not a size of GPU memory.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BytesError {
    /// It is not a quantity at all.
    #[error("{0}; write a size such as 4Gi, 1.5Gi or 10G")]
    Malformed(#[from] QuantityError),
    /// It is zero.
    #[error("it is zero; write a size such as 4Gi")]
    Zero,
    /// It is so small that the writer must have meant another unit.
    #[error("that means {bytes} bytes; write {likely}")]
    Tiny {
        /// What was written.
        bytes: u64,
        /// What was probably meant.
        likely: String,
    },
}

impl Bytes {
    /// No memory.
    pub const ZERO: Self = Self(0);

    /// So many bytes.
    pub const fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// So many mebibytes.
    pub const fn mib(mib: u64) -> Self {
        Self(mib.saturating_mul(1 << 20))
    }

    /// So many gibibytes.
    pub const fn gib(gib: u64) -> Self {
        Self(gib.saturating_mul(1 << 30))
    }

    /// The number of bytes.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// What is left after taking `other` away, or nothing.
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// That part of this amount, rounded down so that the parts of a card never exceed it.
    pub fn part(self, percent: Percent) -> Self {
        let percent = u64::from(percent.get());
        Self(self.0 / 100 * percent + self.0 % 100 * percent / 100)
    }
}

impl Add for Bytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// Shows at most two decimals, rounded down: asking for a free amount as shown always fits.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
        let (shift, unit) = units.into_iter().find(|(s, _)| self.0 >> s > 0).unwrap_or((0, ""));
        let hundredths = (u128::from(self.0) * 100) >> shift;
        let number = format!("{}.{:02}", hundredths / 100, hundredths % 100);
        f.pad(&format!("{}{unit}", number.trim_end_matches('0').trim_end_matches('.')))
    }
}

/// Reads a size as people type it: a Kubernetes quantity, or `4 GiB`, `10GB`, `4g`. Anything under
/// 1Mi is refused, since it comes from a forgotten unit.
impl FromStr for Bytes {
    type Err = BytesError;

    fn from_str(text: &str) -> Result<Self, BytesError> {
        let (number, unit) = split_unit(text.trim());
        let unit = match unit.trim().to_ascii_lowercase().as_str() {
            "b" => "",
            "k" | "kb" => "k",
            "ki" | "kib" => "Ki",
            "mb" => "M",
            "mi" | "mib" => "Mi",
            "g" | "gb" => "G",
            "gi" | "gib" => "Gi",
            "t" | "tb" => "T",
            "ti" | "tib" => "Ti",
            _ => unit.trim(),
        };
        let bytes = format!("{number}{unit}").parse::<Quantity>()?.ceil();
        let likely = match unit {
            _ if bytes == 0 => return Err(BytesError::Zero),
            _ if Self(bytes) >= Self::mib(1) => return Ok(Self(bytes)),
            "m" => format!("{number}Mi"),
            "" if bytes < 256 => format!("{number}Gi"),
            _ if bytes.is_multiple_of(1024) => format!("{bytes}Mi or {}Gi", bytes / 1024),
            _ => format!("{bytes}Mi"),
        };
        Err(BytesError::Tiny { bytes, likely })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["4Gi", "4GiB", " 4 gib ", "4096Mi", "4294967296"] {
            assert_eq!(text.parse(), Ok(Bytes::gib(4)), "{text}");
        }
        for text in ["10G", "10GB", "10g", "1e10", "10000M"] {
            assert_eq!(text.parse(), Ok(Bytes::new(10_000_000_000)), "{text}");
        }
        assert_eq!("1.3Gi".parse(), Ok(Bytes::new(1_395_864_372)));
        assert_eq!("1395864371200m".parse(), Ok(Bytes::new(1_395_864_372)));
    }

    #[test]
    fn a_forgotten_unit_is_refused_with_the_right_spelling() {
        let error = |text: &str| text.parse::<Bytes>().unwrap_err().to_string();
        assert_eq!(error("10240"), "that means 10240 bytes; write 10240Mi or 10Gi");
        assert_eq!(error("4k"), "that means 4000 bytes; write 4000Mi");
        assert_eq!(error("16"), "that means 16 bytes; write 16Gi");
        assert_eq!(error("4096m"), "that means 5 bytes; write 4096Mi");
        assert_eq!("0".parse::<Bytes>(), Err(BytesError::Zero));
    }

    #[test]
    fn sizes_are_shown_briefly_and_never_overstated() {
        let shown = [0, 100 << 20, 10 << 30, 3 << 29, (80 << 30) - 1].map(|n| Bytes(n).to_string());
        assert_eq!(shown, ["0", "100Mi", "10Gi", "1.5Gi", "79.99Gi"]);
    }

    #[test]
    fn a_part_of_the_largest_amount_does_not_overflow() {
        assert_eq!(Bytes(u64::MAX).part(Percent::ALL), Bytes(u64::MAX));
        assert_eq!(Bytes(199).part(Percent::new(50).unwrap()), Bytes(99));
    }
}
