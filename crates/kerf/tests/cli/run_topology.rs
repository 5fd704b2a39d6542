//! How cards are wired, from NVML to the choice of cards.

use kerf_host::{Driver, Probe};
use kerf_model::{Card, Link};

use crate::machine::{KERF, Machine, Outcome};

fn survey(cards: &str) -> Vec<Card> {
    let machine = Machine::new();
    machine.install_driver(cards);
    let driver = Driver::at(&machine.path("driver")).unwrap();
    let survey = Probe::with_program(&driver, KERF).survey().unwrap();
    survey.cards.into_iter().map(|state| state.card).collect()
}

#[test]
fn a_survey_has_each_cards_numa_node_and_links() {
    let cards = survey("A100x8");
    let nodes: Vec<_> = cards.iter().map(|card| card.numa.unwrap()).collect();
    assert_eq!(nodes, [0, 0, 0, 0, 1, 1, 1, 1]);
    let from_first = [1, 2, 4].map(|other| cards[0].links[&other]);
    assert_eq!(from_first, [Link::NvLink(12), Link::Numa, Link::System]);
}

#[test]
fn nvlinks_through_a_switch_count_and_cards_without_any_have_their_pcie_path() {
    assert_eq!(survey("H100x4")[0].links[&3], Link::NvLink(18));
    assert_eq!(survey("T4x2")[0].links[&1], Link::Switch);
}

#[test]
fn a_run_on_two_cards_gets_a_linked_pair() {
    let machine = Machine::new();
    let visible = |flags: &str| {
        let flags = format!("--simulate A100x4 --memory 1Gi {flags}");
        Outcome::of(&mut machine.shell(&flags, "echo $CUDA_VISIBLE_DEVICES")).passed()
    };
    // The fullest card is taken first, and its partner is not the first of the idle ones.
    let _holder = machine.holder("--simulate A100x4 --gpu 3 --memory 40Gi");
    assert_eq!(visible("--gpus 2"), visible("--gpu 2,3"));
}
