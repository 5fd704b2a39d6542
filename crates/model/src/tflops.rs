//! Compute stated as a speed, which becomes a percentage once the card is known.

use std::fmt;

use crate::{Percent, Quantity, selector::words};

/// Dense FP16 tensor throughput in TFLOPS, from NVIDIA's data sheets. The first row whose words all
/// appear in a product name applies, so a variant stands before its family.
const RATINGS: &[(&[&str], u64)] = &[
    (&["B200"], 2250),
    (&["GB200"], 2500),
    (&["GH200"], 989),
    (&["H200", "NVL"], 835),
    (&["H200"], 989),
    (&["H100", "PCIE"], 756),
    (&["H100", "NVL"], 835),
    (&["H100"], 989),
    (&["H800", "PCIE"], 756),
    (&["H800"], 989),
    (&["H20"], 148),
    (&["A100"], 312),
    (&["A800"], 312),
    (&["A40"], 150),
    (&["A30"], 165),
    (&["A10"], 125),
    (&["A10G"], 125),
    (&["L40S"], 362),
    (&["L40"], 181),
    (&["L20"], 119),
    (&["L4"], 121),
    (&["T4"], 65),
    (&["V100", "PCIE"], 112),
    (&["V100"], 125),
    (&["V100S"], 130),
    (&["RTX", "A6000"], 155),
    (&["RTX", "5090"], 210),
    (&["RTX", "4090"], 165),
    (&["RTX", "3090"], 71),
];

/// A speed in FP16 TFLOPS, held in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tflops(u64);

impl Tflops {
    /// The rated speed of a card model, if Kerf knows it.
    pub fn of_model(model: &str) -> Option<Self> {
        let has = |word: &&str| words(model).any(|w| w.eq_ignore_ascii_case(word));
        RATINGS.iter().find(|(name, _)| name.iter().all(has)).map(|(_, t)| Self(t * 1000))
    }

    /// The part of a card of speed `rated` that gives this speed, unless that card is too slow.
    pub fn part_of(self, rated: Self) -> Option<Percent> {
        Percent::new(self.0.saturating_mul(100).div_ceil(rated.0.max(1)))
    }
}

impl From<Quantity> for Tflops {
    fn from(tflops: Quantity) -> Self {
        Self(tflops.thousandths())
    }
}

impl fmt::Display for Tflops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} TFLOPS", self.0 as f64 / 1000.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_rated_by_whole_words_of_its_name() {
        let rated = |model| Tflops::of_model(model).map(|t| t.0 / 1000);
        assert_eq!(rated("NVIDIA A100-SXM4-80GB"), Some(312));
        assert_eq!(rated("NVIDIA A10"), Some(125));
        assert_eq!(rated("NVIDIA H100 PCIe"), Some(756));
        assert_eq!(rated("NVIDIA H100 80GB HBM3"), Some(989));
        assert_eq!(rated("NVIDIA RTX A1000"), None);
    }

    #[test]
    fn a_speed_rounds_up_to_a_percentage_of_the_card() {
        assert_eq!(Tflops(10_000).part_of(Tflops(312_000)), Percent::new(4));
        assert_eq!(Tflops(66_000).part_of(Tflops(65_000)), None);
    }
}
