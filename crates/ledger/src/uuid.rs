//! The one name for a card that CUDA and NVML agree on.

use core::fmt;
use core::str::FromStr;

/// A card's UUID: the bytes that CUDA gives, which NVML writes as `GPU-` and five groups of hex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CardUuid(pub [u8; 16]);

/// The text is not a card's UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InvalidUuid;

impl FromStr for CardUuid {
    type Err = InvalidUuid;

    fn from_str(text: &str) -> Result<Self, InvalidUuid> {
        let hex = text.strip_prefix("GPU-").ok_or(InvalidUuid)?;
        let mut digits = hex.bytes().filter(|&c| c != b'-').map(|c| char::from(c).to_digit(16));
        let mut value = 0_u128;
        for _ in 0..32 {
            value = value << 4 | u128::from(digits.next().flatten().ok_or(InvalidUuid)?);
        }
        match digits.next() {
            None => Ok(Self(value.to_be_bytes())),
            Some(_) => Err(InvalidUuid),
        }
    }
}

impl fmt::Display for CardUuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GPU")?;
        for (index, byte) in self.0.iter().enumerate() {
            let separator = if matches!(index, 0 | 4 | 6 | 8 | 10) { "-" } else { "" };
            write!(f, "{separator}{byte:02x}")?;
        }
        Ok(())
    }
}

impl fmt::Display for InvalidUuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a card's UUID is GPU- followed by 32 hexadecimal digits")
    }
}

impl core::error::Error for InvalidUuid {}
