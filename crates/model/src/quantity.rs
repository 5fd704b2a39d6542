//! Numbers in Kubernetes' quantity notation, read exactly.

use std::str::FromStr;

/// No real quantity is longer, and the bound keeps the arithmetic below inside 128 bits.
const MAX_DIGITS: usize = 30;

/// A non-negative Kubernetes quantity such as `250m`, `4k`, `1.3Gi` or `1e3`, held in thousandths
/// and rounded up, as the API server holds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(u128);

/// Why some text is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    /// It does not start with a number.
    #[error("it is not a number")]
    NotANumber,
    /// It is below zero.
    #[error("it is negative")]
    Negative,
    /// What follows the number is not a known suffix.
    #[error("{0:?} is not a unit")]
    Unit(String),
    /// It does not fit 64 bits.
    #[error("it is too large")]
    TooLarge,
}

impl Quantity {
    /// The value in thousandths, such as millicores, or `u64::MAX` if that is less.
    pub fn thousandths(self) -> u64 {
        u64::try_from(self.0).unwrap_or(u64::MAX)
    }

    /// The value rounded up to a whole number.
    pub fn ceil(self) -> u64 {
        u64::try_from(self.0.div_ceil(1000)).unwrap_or(u64::MAX)
    }

    /// The value, if it is a whole number.
    pub fn whole(self) -> Option<u64> {
        self.0.is_multiple_of(1000).then(|| self.ceil())
    }
}

/// Splits text into its number and whatever follows.
pub(crate) fn split_unit(text: &str) -> (&str, &str) {
    let in_number = |c: char| c.is_ascii_digit() || matches!(c, '.' | '+' | '-');
    text.split_at(text.find(|c| !in_number(c)).unwrap_or(text.len()))
}

/// The powers of two and of ten that a suffix stands for.
fn powers(unit: &str) -> Option<(u32, i32)> {
    let position = |units: &[&str]| (0u8..).zip(units).find(|(_, u)| **u == unit).map(|(i, _)| i);
    if let Some(i) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        Some((10 * (u32::from(i) + 1), 0))
    } else if let Some(i) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        Some((0, 3 * (i32::from(i) - 3)))
    } else {
        Some((0, unit.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()))
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let (number, unit) = split_unit(text.trim());
        let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
        let (integer, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = || integer.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|b| b.is_ascii_digit()) {
            return Err(QuantityError::NotANumber);
        }
        let (twos, tens) = powers(unit).ok_or_else(|| QuantityError::Unit(unit.to_owned()))?;
        if integer.len() + fraction.len() > MAX_DIGITS {
            return Err(QuantityError::TooLarge);
        }
        let mantissa = digits().fold(0u128, |n, b| n * 10 + u128::from(b - b'0'));
        if mantissa == 0 {
            return Ok(Self(0));
        }
        if number.starts_with('-') {
            return Err(QuantityError::Negative);
        }
        let tens = fraction.bytes().fold(tens + 3, |tens, _| tens - 1);
        let scale = 10u128.checked_pow(tens.unsigned_abs());
        mantissa
            .checked_mul(1 << twos)
            .and_then(|n| match scale {
                _ if tens >= 0 => n.checked_mul(scale?),
                Some(scale) => Some(n.div_ceil(scale)),
                None => Some(1),
            })
            .filter(|&n| n <= u128::from(u64::MAX) * 1000)
            .map(Self)
            .ok_or(QuantityError::TooLarge)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thousandths(text: &str) -> u64 {
        text.parse::<Quantity>().unwrap().thousandths()
    }

    #[test]
    fn every_notation_of_the_api_server_is_read() {
        assert_eq!(thousandths("250m"), 250);
        assert_eq!(thousandths("4k"), 4_000_000);
        assert_eq!(thousandths("1e3"), 1_000_000);
        assert_eq!(thousandths("12E-1"), 1200);
        assert_eq!(thousandths("+.5Ki"), 512_000);
        assert_eq!(thousandths("1.3Gi"), 1_395_864_371_200);
        assert_eq!(thousandths("-0"), 0);
    }

    #[test]
    fn what_is_finer_than_a_thousandth_rounds_up() {
        assert_eq!(thousandths("1n"), 1);
        assert_eq!(thousandths("1e-300"), 1);
    }

    #[test]
    fn bad_text_is_refused_with_its_cause() {
        let error = |text: &str| text.parse::<Quantity>().unwrap_err();
        assert_eq!(error(""), QuantityError::NotANumber);
        assert_eq!(error("1.2.3"), QuantityError::NotANumber);
        assert_eq!(error("-1"), QuantityError::Negative);
        assert_eq!(error("4GB"), QuantityError::Unit("GB".into()));
        assert_eq!(error("16Ei"), QuantityError::TooLarge);
        assert_eq!(error("1e300"), QuantityError::TooLarge);
        assert_eq!(error(&"9".repeat(10_000)), QuantityError::TooLarge);
    }
}
