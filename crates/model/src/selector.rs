//! Which cards a workload will take.

use std::fmt;

use crate::{Card, CardId};

/// Narrows the cards that a request accepts. An empty list accepts every card.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    /// The card must be of one of these models.
    pub models: Vec<Model>,
    /// The product name must match none of these.
    pub not_models: Vec<Model>,
    /// The card must be one of these.
    pub ids: Vec<CardId>,
    /// The card must be none of these.
    pub not_ids: Vec<CardId>,
    /// The card must have one of these indices on its machine.
    pub indices: Vec<u32>,
    /// The card must have no other tenant when it is granted.
    pub idle_only: bool,
    /// A container's cards must all be on one NUMA node.
    pub one_numa_node: bool,
}

impl Selector {
    /// Whether the card is acceptable by what it is. `idle_only` and `one_numa_node` depend on more
    /// than the card, and are left to the caller.
    pub fn accepts(&self, card: &Card) -> bool {
        self.accepts_model(&card.model)
            && (self.ids.is_empty() || self.ids.contains(&card.id))
            && !self.not_ids.contains(&card.id)
            && (self.indices.is_empty() || self.indices.contains(&card.index))
    }

    /// Whether a card with this product name is acceptable.
    pub fn accepts_model(&self, model: &str) -> bool {
        let named = |wanted: &Model| wanted.matches(model);
        (self.models.is_empty() || self.models.iter().any(named))
            && !self.not_models.iter().any(named)
    }
}

/// A way to name a card model. Letter case never matters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Model {
    /// Words of the product name, with any separators. The first that has a digit names the chip
    /// and must match whole, so that `L4` is not an L40S; the others may be cut short.
    Words(String),
    /// Any run of characters of the product name.
    Substring(String),
}

impl Model {
    /// Whether a card with this product name is of this model.
    pub fn matches(&self, product: &str) -> bool {
        match self {
            Self::Substring(part) => product.to_lowercase().contains(&part.to_lowercase()),
            Self::Words(wanted) => {
                let chip =
                    words(wanted).position(|word| word.contains(|c: char| c.is_ascii_digit()));
                words(wanted).enumerate().all(|(i, wanted)| {
                    words(product).any(|word| {
                        let word =
                            if Some(i) == chip { Some(word) } else { word.get(..wanted.len()) };
                        word.is_some_and(|word| word.eq_ignore_ascii_case(wanted))
                    })
                })
            }
        }
    }
}

impl<T: Into<String>> From<T> for Model {
    fn from(words: T) -> Self {
        Self::Words(words.into())
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Words(text) | Self::Substring(text)) = self;
        f.pad(text)
    }
}

/// Node labels spell product names with dashes and NVML with spaces, and people copy from both.
pub(crate) fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bytes;

    fn card() -> Card {
        Card::new(CardId::new("GPU-a"), 1, "NVIDIA A100-SXM4-80GB", Bytes::gib(80))
    }

    #[test]
    fn models_match_in_any_case_and_with_any_separator() {
        for model in ["a100", "NVIDIA-A100-SXM4-80GB", "A100_SXM_80G"] {
            assert!(Selector { models: vec![model.into()], ..Default::default() }.accepts(&card()));
        }
        assert!(!Selector { models: vec!["V100".into()], ..Default::default() }.accepts(&card()));
    }

    #[test]
    fn a_chip_is_matched_whole_unless_a_substring_is_asked_for() {
        assert!(!Model::from("A10").matches(&card().model));
        assert!(!Model::from("L40").matches("NVIDIA L40S"));
        assert!(Model::Substring("a10".into()).matches(&card().model));
    }

    #[test]
    fn every_list_applies_at_once() {
        let wanted = Selector { models: vec!["A100".into()], ..Default::default() };
        let other = vec![CardId::new("GPU-b")];
        assert!(!Selector { not_models: vec!["80GB".into()], ..wanted.clone() }.accepts(&card()));
        assert!(!Selector { not_ids: vec![card().id], ..wanted.clone() }.accepts(&card()));
        assert!(!Selector { ids: other.clone(), ..wanted.clone() }.accepts(&card()));
        assert!(!Selector { indices: vec![0], ..wanted.clone() }.accepts(&card()));
        assert!(Selector { not_ids: other, indices: vec![1], ..wanted }.accepts(&card()));
    }
}
