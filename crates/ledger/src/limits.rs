//! What a tenant may use. The host writes it with `Display`; the limiter reads it with [`Limits::parse`].
//!
//! ```text
//! kerf-limits 1
//! generation 7
//! tenant 3f2a9c
//! priority normal
//! card GPU-8a1c… memory=4294967296 surplus=0 context=0 share=25 limit=100
//! end
//! ```
//!
//! A running process keeps its limiter while the host is upgraded, so readers skip lines and fields
//! that they do not know. The version changes only when that would be wrong.

use core::fmt;
use core::str::FromStr;

use crate::{CardUuid, MAX_CARDS};

const MAGIC: &str = "kerf-limits";
const VERSION: u32 = 1;
const MAX_TENANT_LEN: usize = 128;

// Searching for a plain `char` would compile a path to a panic into the limiter.
const NEWLINE: [char; 1] = ['\n'];
const SPACE: [char; 1] = [' '];

/// No limits file is longer.
pub const MAX_SIZE: usize = 4096;

/// A running process acts on limits that are at most this old, and never refuses on old ones.
pub const PICKUP_MILLIS: u64 = 100;

/// One generation of a tenant's limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Grows with every rewrite.
    pub generation: u64,
    /// Who gets the time that other tenants leave idle.
    pub priority: Priority,
    tenant: [u8; MAX_TENANT_LEN],
    tenant_len: usize,
    cards: [CardLimits; MAX_CARDS],
    card_count: usize,
}

/// What a tenant may use of one card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CardLimits {
    /// The card.
    pub uuid: CardUuid,
    /// Bytes, shared by all the tenant's processes.
    pub memory: u64,
    /// Bytes that NVML shows the tenant to hold beyond its usage file. They count as used.
    pub surplus: u64,
    /// Bytes that one context takes on this card, once the host has learnt that. With 0, the
    /// limiter estimates.
    pub context: u64,
    /// The percentage of the card's time that is guaranteed.
    pub compute_share: u8,
    /// The percentage of the card's time that is never passed.
    pub compute_limit: u8,
}

/// A tenant's claim on idle time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Served last.
    Low,
    /// The default.
    #[default]
    Normal,
    /// Served before `Normal`.
    High,
    /// Served first.
    Critical,
}

/// Why limits could not be made or read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The file is something else.
    NotLimits,
    /// The file has a version that this build cannot read.
    Version(u32),
    /// This line, counted from 1, makes no sense.
    Line(usize),
    /// The file stops early.
    Incomplete,
    /// The tenant's id cannot be a file's name.
    Tenant,
    /// There are more than [`MAX_CARDS`] cards, or one comes twice.
    Cards,
}

impl Limits {
    /// Limits for `tenant`, whose id is made of letters, digits and `-_.`.
    pub fn new(
        tenant: &str,
        generation: u64,
        priority: Priority,
        cards: &[CardLimits],
    ) -> Result<Self, Error> {
        let mut limits = Self { generation, priority, ..Self::blank() };
        limits.set_tenant(tenant)?;
        cards.iter().try_for_each(|card| limits.push(*card))?;
        Ok(limits)
    }

    /// Reads a limits file.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let text = str::from_utf8(bytes).map_err(|_| Error::NotLimits)?;
        let mut lines =
            text.split(NEWLINE).map(|line| line.split_once(SPACE).unwrap_or((line, "")));
        match lines.next() {
            Some((MAGIC, version)) => match version.parse().map_err(|_| Error::NotLimits)? {
                VERSION => {}
                other => return Err(Error::Version(other)),
            },
            _ => return Err(Error::NotLimits),
        }

        let mut limits = Self::blank();
        for ((key, value), number) in lines.zip(2..) {
            let bad_line = Error::Line(number);
            match key {
                "generation" => limits.generation = value.parse().map_err(|_| bad_line)?,
                "tenant" => limits.set_tenant(value)?,
                "priority" => limits.priority = Priority::named(value).unwrap_or_default(),
                "card" => limits.push(CardLimits::parse(value).ok_or(bad_line)?)?,
                "end" if limits.tenant_len > 0 => return Ok(limits),
                _ => {}
            }
        }
        Err(Error::Incomplete)
    }

    /// The tenant's id.
    pub fn tenant(&self) -> &str {
        self.tenant
            .get(..self.tenant_len)
            .and_then(|id| str::from_utf8(id).ok())
            .unwrap_or_default()
    }

    /// The cards that are granted.
    pub fn cards(&self) -> &[CardLimits] {
        self.cards.get(..self.card_count).unwrap_or_default()
    }

    /// The limits on one card, if it is granted.
    pub fn card(&self, uuid: CardUuid) -> Option<&CardLimits> {
        self.cards().iter().find(|card| card.uuid == uuid)
    }

    fn blank() -> Self {
        Self {
            generation: 0,
            priority: Priority::default(),
            tenant: [0; MAX_TENANT_LEN],
            tenant_len: 0,
            cards: [CardLimits::default(); MAX_CARDS],
            card_count: 0,
        }
    }

    fn set_tenant(&mut self, id: &str) -> Result<(), Error> {
        let plain = id.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c));
        if !plain || matches!(id, "" | "." | "..") {
            return Err(Error::Tenant);
        }
        self.tenant = [0; MAX_TENANT_LEN];
        self.tenant.get_mut(..id.len()).ok_or(Error::Tenant)?.copy_from_slice(id.as_bytes());
        self.tenant_len = id.len();
        Ok(())
    }

    fn push(&mut self, card: CardLimits) -> Result<(), Error> {
        if self.card(card.uuid).is_some() {
            return Err(Error::Cards);
        }
        *self.cards.get_mut(self.card_count).ok_or(Error::Cards)? = card;
        self.card_count += 1;
        Ok(())
    }
}

impl CardLimits {
    /// `memory` bytes of a card, with no share of its time and no cap on it.
    pub fn new(uuid: CardUuid, memory: u64) -> Self {
        Self { uuid, memory, compute_limit: 100, ..Self::default() }
    }

    /// What the tenant's processes may be charged in all.
    pub fn allowance(&self) -> u64 {
        self.memory.saturating_sub(self.surplus)
    }

    fn parse(text: &str) -> Option<Self> {
        let (uuid, fields) = text.split_once(SPACE)?;
        Some(Self {
            uuid: uuid.parse().ok()?,
            memory: field(fields, "memory")?,
            surplus: field(fields, "surplus")?,
            context: field(fields, "context")?,
            compute_share: field(fields, "share")?,
            compute_limit: field(fields, "limit")?,
        })
    }
}

fn field<T: FromStr>(fields: &str, name: &str) -> Option<T> {
    fields.split(SPACE).find_map(|field| field.strip_prefix(name)?.strip_prefix('='))?.parse().ok()
}

impl Priority {
    fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Normal => "normal",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }

    fn named(name: &str) -> Option<Self> {
        [Self::Low, Self::Normal, Self::High, Self::Critical].into_iter().find(|p| p.name() == name)
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{MAGIC} {VERSION}")?;
        writeln!(f, "generation {}", self.generation)?;
        writeln!(f, "tenant {}", self.tenant())?;
        writeln!(f, "priority {}", self.priority.name())?;
        for card in self.cards() {
            let CardLimits { uuid, memory, surplus, context, compute_share, compute_limit } = card;
            write!(f, "card {uuid} memory={memory} surplus={surplus} context={context}")?;
            writeln!(f, " share={compute_share} limit={compute_limit}")?;
        }
        writeln!(f, "end")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotLimits => write!(f, "it does not start with \"{MAGIC} {VERSION}\""),
            Self::Version(found) => {
                write!(f, "it has version {found}, and only {VERSION} is known")
            }
            Self::Line(number) => write!(f, "line {number} is malformed"),
            Self::Incomplete => f.write_str("it is incomplete"),
            Self::Tenant => {
                write!(f, "a tenant's id is 1 to {MAX_TENANT_LEN} letters, digits and -_.")
            }
            Self::Cards => write!(f, "a tenant holds at most {MAX_CARDS} cards, each once"),
        }
    }
}

impl core::error::Error for Error {}
