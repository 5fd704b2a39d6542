//! A machine's cards, as people write them: `A100x2,T4`.

use std::fmt;
use std::str::FromStr;

use crate::Invalid;
use crate::model::{MODELS, Model};

/// The most cards that a simulated machine has.
pub const MAX_CARDS: usize = 16;

/// The cards of a machine, in index order. There is at least one.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Spec(Vec<&'static Model>);

impl Spec {
    /// Each card's model.
    pub fn cards(&self) -> &[&'static Model] {
        &self.0
    }
}

impl FromStr for Spec {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |why: String| Invalid(format!("cannot simulate {text:?}: {why}"));
        let mut cards = Vec::new();
        for item in text.split(',') {
            let (key, count) = item.split_once(['x', 'X']).unwrap_or((item, "1"));
            let (key, count) = (key.trim(), count.trim());
            let Some(model) = MODELS.iter().find(|model| model.key.eq_ignore_ascii_case(key))
            else {
                let known: Vec<_> = MODELS.iter().map(|model| model.key).collect();
                return Err(invalid(format!(
                    "no card is named {key:?}. Choose from {}, as in A100x2 or A100,T4",
                    known.join(", ")
                )));
            };
            match count.parse() {
                Ok(count @ 1..) if count <= MAX_CARDS - cards.len() => {
                    cards.extend(std::iter::repeat_n(model, count));
                }
                Ok(1..) => return Err(invalid(format!("a machine has at most {MAX_CARDS} cards"))),
                _ => {
                    return Err(invalid(format!("{count:?} is not a count from 1 to {MAX_CARDS}")));
                }
            }
        }
        Ok(Self(cards))
    }
}

/// The shortest text that parses back to the same cards.
impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.0.chunk_by(|a, b| a == b).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, run[0].key)?;
            if run.len() > 1 {
                write!(f, "x{}", run.len())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_spaces_do_not_matter() {
        let spec: Spec = " a100 X 2, A100 ,t4".parse().unwrap();
        assert_eq!(spec.cards().len(), 4);
        assert_eq!(spec.to_string(), "A100x3,T4");
    }

    #[test]
    fn a_bad_spec_is_refused_with_the_cause() {
        for (text, cause) in [
            ("", "no card is named \"\""),
            ("B200", "Choose from V100, T4, L40S, A100, H100"),
            ("A100x0", "\"0\" is not a count"),
            ("A100x", "\"\" is not a count"),
            ("A100x16,T4", "at most 16 cards"),
            ("A100x9999999999", "at most 16 cards"),
        ] {
            let error = text.parse::<Spec>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
