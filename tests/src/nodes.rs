//! What the cluster says of its nodes.

use crate::{eventually, get, items, text};

/// The UUIDs of a node's cards, by index.
pub fn cards(node: &str) -> Vec<String> {
    let gpu_node = get(&["gpunode", node]);
    items(&gpu_node["status"]["cards"]).iter().map(|card| text(&card["id"]).to_owned()).collect()
}

/// Waits for a node to offer exactly so many whole cards to any scheduler.
#[track_caller]
pub fn assert_offers(node: &str, cards: u32) {
    eventually(&format!("{node} to offer {cards} of nvidia.com/gpu"), || {
        let offered = get(&["node", node])["status"]["allocatable"]["nvidia.com/gpu"].take();
        if text(&offered) == cards.to_string() { Ok(()) } else { Err(offered) }
    });
}
