//! Which of one node's cards a pod gets.

mod hardware;
mod needs;
mod search;
mod set;

pub(crate) use hardware::{Catalogue, Hardware, HardwareId};
pub(crate) use needs::{Need, Needs, NeedsByNode, names_cards};
pub(crate) use search::Plan;
pub(crate) use set::CardSet;
