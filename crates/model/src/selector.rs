//! Which cards a workload will take.

use crate::{Card, CardId};

/// Narrows the cards that a request accepts. An empty list accepts every card.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    /// The product name must contain one of these, in any letter case.
    pub models: Vec<String>,
    /// The product name must contain none of these.
    pub not_models: Vec<String>,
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
        let named = |part: &String| contains(model, part);
        (self.models.is_empty() || self.models.iter().any(named))
            && !self.not_models.iter().any(named)
    }
}

/// Node labels spell product names with dashes, NVML with spaces and TensorFusion with underscores,
/// and people copy from all three.
fn contains(model: &str, part: &str) -> bool {
    let fold = |b: &u8| if matches!(b, b'-' | b'_') { b' ' } else { b.to_ascii_lowercase() };
    part.is_empty()
        || (model.as_bytes().windows(part.len()))
            .any(|window| window.iter().map(fold).eq(part.as_bytes().iter().map(fold)))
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
        for model in ["a100", "NVIDIA-A100-SXM4-80GB", "A100_SXM4"] {
            assert!(Selector { models: vec![model.into()], ..Default::default() }.accepts(&card()));
        }
        assert!(!Selector { models: vec!["V100".into()], ..Default::default() }.accepts(&card()));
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
