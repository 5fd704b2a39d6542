//! An independent check of Kerf's rules, from the simulated cards, `/proc` and the API.
//!
//! It shares no code with the product, and trusts neither its book nor its grants where the pod's
//! own manifest, or the card itself, can be asked instead.

mod evidence;
mod rules;

use std::time::Duration;

use self::evidence::Evidence;
use crate::{eventually, within};

/// Fails if a card is overbooked, or a container has what is not its own.
#[track_caller]
pub fn assert_sound() {
    // The sources are not read at one instant, so a fault counts when it outlasts a second look.
    within(Duration::from_secs(3), "the rules to hold", || {
        verdict(rules::broken(&Evidence::gather()))
    });
}

/// Fails unless every card comes back: nothing booked, used, withheld or left on a node's disk.
#[track_caller]
pub fn assert_idle() {
    eventually("all capacity to return", || verdict(rules::leaks(&Evidence::gather())));
}

fn verdict(faults: Vec<String>) -> Result<(), Vec<String>> {
    if faults.is_empty() { Ok(()) } else { Err(faults) }
}
