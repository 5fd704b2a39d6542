//! What `workload.py` saw from inside its container.

use serde::Deserialize;

/// One container's view.
#[derive(Debug, Deserialize)]
pub struct Report {
    /// Its cards, in CUDA's order.
    pub cards: Vec<SeenCard>,
}

/// One card, as a container sees it.
#[derive(Debug, Deserialize)]
pub struct SeenCard {
    /// Its UUID.
    pub uuid: String,
    /// Its size according to CUDA.
    pub cuda_total: u64,
    /// Its size according to NVML.
    pub nvml_total: u64,
    /// Whether asking for more than is free gave `CUDA_ERROR_OUT_OF_MEMORY`.
    pub excess_refused: bool,
}

impl Report {
    /// The report in a container's log.
    pub fn find(log: &str) -> Option<Self> {
        log.lines().find_map(|line| serde_json::from_str(line).ok())
    }

    /// The container's only card.
    #[track_caller]
    pub fn card(&self) -> &SeenCard {
        assert_eq!(self.cards.len(), 1, "expected one card: {self:?}");
        &self.cards[0]
    }

    /// Fails unless each card shows this size to CUDA and NVML, and gives no more.
    #[track_caller]
    pub fn assert_held_to(&self, bytes: u64) {
        assert!(!self.cards.is_empty(), "the container sees no card");
        for card in &self.cards {
            assert_eq!(
                (card.cuda_total, card.nvml_total, card.excess_refused),
                (bytes, bytes, true)
            );
        }
    }
}
