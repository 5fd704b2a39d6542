//! Which cards a run gets, or why it gets none.

use std::{cmp::Reverse, fmt};

use kerf_model::{Bytes, Card, ContainerGrant, Load, Misfit, Share};

use super::{Demand, demand::VISIBLE_VARIABLE};
use crate::{Room, Survey};

/// Why a machine cannot take a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    need: String,
    /// A line for each card that was considered.
    cards: Vec<String>,
    /// Says how many cards there are, when that alone is too few.
    too_few: Option<String>,
    is_final: bool,
}

impl Refusal {
    /// Whether the run would not fit even on an idle machine.
    pub fn is_final(&self) -> bool {
        self.is_final
    }
}

/// Leaves the remedy to the caller, who knows whether the user asked to wait.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it needs {}", self.need)?;
        match &self.too_few {
            Some(count) => write!(f, ", and {count}."),
            None => self.cards.iter().try_fold((), |(), card| write!(f, "\n  {card}")),
        }
    }
}

impl std::error::Error for Refusal {}

struct Offer<'a> {
    card: &'a Card,
    share: Share,
    free: Bytes,
}

/// Takes the fullest card that fits, which keeps others free to be had whole, and then those with
/// the best links to the cards already taken.
pub(super) fn choose(
    demand: &Demand,
    candidates: &[u32],
    survey: &Survey,
    room: &Room,
) -> Result<ContainerGrant, Refusal> {
    let healthy = |index| survey.cards.iter().map(|state| &state.card).find(|c| c.index == index);
    let offer = |card| offer(demand, card, room.held(card));
    let cards = || candidates.iter().filter_map(|&index| healthy(index));
    let wanted = demand.cards as usize;

    let mut offers: Vec<_> = cards().filter_map(|card| offer(card).ok()).collect();
    if offers.len() >= wanted {
        let mut taken: Vec<Offer> = Vec::new();
        for _ in 0..wanted {
            let worst_link = |offer: &Offer| {
                taken.iter().map(|other| other.card.links.get(&offer.card.index)).min()
            };
            let rank = |at: &usize| (Reverse(worst_link(&offers[*at])), offers[*at].free);
            let best = (0..offers.len()).min_by_key(rank);
            taken.extend(best.map(|at| offers.remove(at)));
        }
        taken.sort_by_key(|offer| candidates.iter().position(|&index| index == offer.card.index));
        let shares = taken.into_iter().map(|offer| offer.share).collect();
        return Ok(ContainerGrant::new(&demand.request(), shares));
    }

    let line = |&index: &u32| match healthy(index) {
        Some(card) => format!("card {index} ({}): {}", card.model, verdict(demand, card, room)),
        None => {
            let lost = survey.lost.iter().find(|lost| lost.index == index);
            format!("card {index} is lost: {}", lost.map_or("", |lost| &lost.reason))
        }
    };
    let too_few = (candidates.len() < wanted).then(|| match demand.visible {
        Some(_) => format!("{VISIBLE_VARIABLE} leaves only {}", candidates.len()),
        None => format!("this machine has {}", candidates.len()),
    });
    let when_idle = cards().filter(|card| self::offer(demand, card, Load::default()).is_ok());
    Err(Refusal {
        need: demand.request().to_string(),
        cards: candidates.iter().map(line).collect(),
        too_few,
        is_final: when_idle.count() < wanted,
    })
}

fn offer<'a>(demand: &Demand, card: &'a Card, held: Load) -> Result<Offer<'a>, Misfit> {
    let share = demand.ask.share_of(card)?;
    card.admits(held, share.load())?;
    Ok(Offer { card, share, free: card.memory.saturating_sub(held.memory) })
}

fn verdict(demand: &Demand, card: &Card, room: &Room) -> String {
    match (offer(demand, card, Load::default()), offer(demand, card, room.held(card))) {
        (Err(Misfit::Memory { .. }), _) => format!("it has only {} to give", card.memory),
        (Err(misfit), _) => misfit.to_string(),
        (_, Err(misfit)) => format!("{misfit}; it holds {}", room.describe(&card.id).join(", ")),
        (Ok(_), Ok(_)) => "it has room".into(),
    }
}
