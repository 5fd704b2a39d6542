//! What a run asks for, and which cards could serve it.

use std::{env, fmt};

use kerf_model::{Ask, CardId, ContainerRequest, Phase};

use crate::Survey;

pub(super) const VISIBLE_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

/// The cards that one run asks for.
#[derive(Clone, Debug)]
pub struct Demand {
    pub(super) ask: Ask,
    pub(super) cards: u32,
    /// Indices or UUIDs, if the user chose the cards.
    pub(super) named: Vec<String>,
    /// The user's own `CUDA_VISIBLE_DEVICES`.
    pub(super) visible: Option<String>,
}

/// The user named a card that cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NoSuchCard(String);

/// A card that the driver counts, whether or not it is lost.
#[derive(Clone, Copy, PartialEq)]
struct Known<'a> {
    index: u32,
    id: Option<&'a CardId>,
}

impl Demand {
    /// This much of each of any `cards` cards that the environment leaves visible.
    pub fn any(ask: Ask, cards: u32) -> Self {
        let visible = env::var_os(VISIBLE_VARIABLE).map(|list| list.to_string_lossy().into());
        Self { ask, cards, named: Vec::new(), visible }
    }

    /// This much of each of these cards, given by index or by the start of a UUID.
    pub fn named(ask: Ask, named: Vec<String>) -> Self {
        let cards = named.len().try_into().unwrap_or(u32::MAX);
        Self { named, ..Self::any(ask, cards) }
    }

    pub(super) fn request(&self) -> ContainerRequest {
        let (name, phase) = ("command".into(), Phase::Lasting);
        ContainerRequest { name, phase, cards: self.cards, ask: self.ask }
    }

    /// The indices of the cards that it may get, in the order in which the command would see them.
    pub(super) fn candidates(&self, survey: &Survey) -> Result<Vec<u32>, NoSuchCard> {
        let healthy =
            survey.cards.iter().map(|s| Known { index: s.card.index, id: Some(&s.card.id) });
        let lost = survey.lost.iter().map(|lost| Known { index: lost.index, id: lost.id.as_ref() });
        let mut all: Vec<_> = healthy.chain(lost).collect();
        all.sort_by_key(|card| card.index);

        let Some(list) = &self.visible else {
            return self.among(&all, &all.iter().map(|card| card.index).collect::<Vec<_>>());
        };
        // As in CUDA, the list ends at the first name that is not a card's.
        let mut visible = Vec::new();
        for index in list.split(',').map_while(|name| find(&all, name).ok()) {
            if !visible.contains(&index) {
                visible.push(index);
            }
        }
        if visible.is_empty() {
            return Err(NoSuchCard(format!(
                "{VISIBLE_VARIABLE} is {list:?}, which hides every card; {}. Unset it, or name one",
                inventory(&all)
            )));
        }
        self.among(&all, &visible)
    }

    fn among(&self, all: &[Known], visible: &[u32]) -> Result<Vec<u32>, NoSuchCard> {
        if self.named.is_empty() {
            return Ok(visible.into());
        }
        let mut chosen = Vec::new();
        for name in &self.named {
            let index = find(all, name)?;
            if chosen.contains(&index) {
                return Err(NoSuchCard(format!("card {index} is named twice; name each once")));
            } else if !visible.contains(&index) {
                return Err(NoSuchCard(format!(
                    "{VISIBLE_VARIABLE} hides card {index}. Unset it, or name a card that it lists"
                )));
            }
            chosen.push(index);
        }
        Ok(chosen)
    }
}

fn find(all: &[Known], name: &str) -> Result<u32, NoSuchCard> {
    let wanted = name.trim().to_ascii_lowercase();
    let is_named = |card: &&Known| {
        let has_prefix = |id: &CardId| id.as_str().to_ascii_lowercase().starts_with(&wanted);
        wanted.parse() == Ok(card.index)
            || wanted.starts_with("gpu-") && card.id.is_some_and(has_prefix)
    };
    match all.iter().filter(is_named).collect::<Vec<_>>()[..] {
        [card] => Ok(card.index),
        [] => Err(NoSuchCard(format!("there is no card {name:?}; {}", inventory(all)))),
        _ => Err(NoSuchCard(format!("{name:?} could be several cards; {}", inventory(all)))),
    }
}

fn inventory(all: &[Known]) -> String {
    let cards: Vec<_> = all.iter().map(Known::to_string).collect();
    format!("this machine has {}", if all.is_empty() { "none".into() } else { cards.join(", ") })
}

impl fmt::Display for Known<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.index, self.id.map_or("lost", CardId::as_str))
    }
}
