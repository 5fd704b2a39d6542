//! This process's part in its tenant: what the tenant may use, and what all its processes hold.

mod limits_file;
mod refusal;
mod usage_file;

use kerf_ledger::CardUuid;
use kerf_ledger::limits::{CardLimits, Limits, PICKUP_MILLIS};
use kerf_ledger::usage::{Column, UNSEEN};

use crate::os;
use limits_file::LimitsFile;
pub use limits_file::Path;
pub use refusal::Refusal;
use usage_file::UsageFile;

/// How many cards CUDA may show one process.
pub const MAX_DEVICES: usize = 32;

/// The longest tick of the coarse clock.
const TICK_MILLIS: u64 = 10;

/// A program that retries in a loop must not flood its log.
const QUIET_MILLIS: u64 = 5000;

pub struct Tenant {
    limits: LimitsFile,
    usage: UsageFile,
    /// By CUDA's number for the card.
    accounts: [Account; MAX_DEVICES],
    fresh_until: u64,
    quiet_until: u64,
}

/// This process's use of one card.
#[derive(Clone, Copy)]
struct Account {
    uuid: Option<CardUuid>,
    /// Its word in the usage file.
    held: u64,
    /// The most that a context can take, by what this process has seen.
    context: Option<u64>,
    grant: Option<CardLimits>,
    /// Outlives the grant, so that what is still held can be given back.
    column: Option<Column>,
}

/// A card as the tenant sees it.
#[derive(Clone, Copy)]
pub struct View {
    pub total: u64,
    pub used: u64,
}

impl Tenant {
    pub const fn new() -> Self {
        Self {
            limits: LimitsFile::new(),
            usage: UsageFile::new(),
            accounts: [Account { uuid: None, held: 0, context: None, grant: None, column: None };
                _],
            fresh_until: 0,
            quiet_until: 0,
        }
    }

    /// Says which card CUDA means by a number.
    pub fn introduce(&mut self, device: usize, uuid: CardUuid) {
        if let Some(account) = self.accounts.get_mut(device) {
            account.uuid = Some(uuid);
            self.refresh();
        }
    }

    pub fn limits(&mut self) -> Option<&Limits> {
        self.freshen();
        self.limits.get()
    }

    /// A path in the tenant's directory, which is known once there are limits.
    pub fn path(&self, relative: &str) -> Path {
        self.limits.path(relative)
    }

    pub fn grant(&mut self, device: usize) -> Option<CardLimits> {
        self.freshen();
        self.accounts.get(device)?.grant
    }

    /// Takes bytes out of the tenant's allowance, if they are there.
    #[inline]
    pub fn charge(&mut self, device: usize, bytes: u64) -> Result<(), Refusal> {
        self.freshen();
        let account = self.accounts.get_mut(device).ok_or(Refusal::NotGranted)?;
        let (Some(grant), Some(column)) = (&account.grant, account.column) else {
            return Err(if self.limits.get().is_some() {
                Refusal::NotGranted
            } else {
                Refusal::NoLimits
            });
        };
        let (table, slot) = self.usage.seat().ok_or(Refusal::NoSlot)?;

        // Looking first keeps a hopeless request from showing, even briefly, to other processes.
        // And if the table has just been wiped, this process still knows its own part.
        let own = table.cost(column, account.held);
        let mut used = table.total(column).max(own);
        if used.saturating_add(bytes) <= grant.allowance() {
            table.raise(slot, column, account.held + bytes);
            used = table.total(column);
            if used <= grant.allowance() {
                account.held += bytes;
                return Ok(());
            }
            table.lower(slot, column, account.held);
            used = used.saturating_sub(bytes);
        }
        Err(Refusal::Full { limit: grant.memory, surplus: grant.surplus, used, own })
    }

    /// Says that a context takes no more than `most`, and returns what each one counts for.
    #[cold]
    pub fn price_context(&mut self, device: usize, most: u64) -> u64 {
        let Some(account) = self.accounts.get_mut(device) else { return most };
        account.context = Some(account.context.map_or(most, |known| known.min(most)));
        self.refresh();
        let column = self.accounts.get(device).and_then(|account| account.column);
        self.usage.table().zip(column).map_or(most, |(table, column)| table.price(column))
    }

    /// Tells the host that NVML may show less than this process holds.
    pub fn mark_unseen(&mut self, device: usize) {
        if self.accounts.get(device).is_some_and(|account| account.held & UNSEEN == 0) {
            self.adjust(device, UNSEEN, 0);
        }
    }

    /// Records a change that has already happened, whatever the allowance. Either amount may be a
    /// [context](kerf_ledger::usage::CONTEXT).
    #[inline]
    pub fn adjust(&mut self, device: usize, taken: u64, given_back: u64) {
        if taken == given_back {
            return;
        }
        self.freshen();
        let Some(account) = self.accounts.get_mut(device) else { return };
        account.held = account.held.saturating_add(taken).saturating_sub(given_back);
        if let Some(((table, slot), column)) = self.usage.seat().zip(account.column) {
            if taken > given_back {
                table.raise(slot, column, account.held);
            } else {
                table.lower(slot, column, account.held);
            }
        }
    }

    /// Catches up with what may have made room: new limits, and processes that have ended.
    #[cold]
    pub fn look_again(&mut self, device: usize) {
        self.refresh();
        if let Some(column) = self.accounts.get(device).and_then(|account| account.column) {
            self.usage.reap(column);
        }
    }

    /// Tells the user why `bytes` for `what` were refused.
    #[cold]
    pub fn explain(&mut self, device: usize, what: &str, bytes: u64, refusal: Refusal) {
        let now = os::coarse_millis();
        let uuid = self.accounts.get(device).and_then(|account| account.uuid);
        if let Some(uuid) = uuid.filter(|_| now >= self.quiet_until) {
            self.quiet_until = now + QUIET_MILLIS;
            refusal.explain(uuid, what, bytes);
        }
    }

    /// `None` if the card is not granted.
    pub fn view(&mut self, uuid: CardUuid) -> Option<View> {
        let (grant, column) = self.living(uuid)?;
        let used = self.usage.table()?.total(column).saturating_add(grant.surplus);
        Some(View { total: grant.memory, used: used.min(grant.memory) })
    }

    /// The id and the bytes of each of the tenant's processes on a card, if that is granted.
    pub fn processes(&mut self, uuid: CardUuid) -> Option<impl Iterator<Item = (u32, u64)>> {
        let (_, column) = self.living(uuid)?;
        let table = self.usage.table()?;
        Some(table.holders(column).map(|(slot, bytes)| (table.pid(slot), bytes)))
    }

    /// A granted card, with no dead process left in its column.
    fn living(&mut self, uuid: CardUuid) -> Option<(CardLimits, Column)> {
        self.freshen();
        let grant = *self.limits.get()?.card(uuid)?;
        let column = self.usage.table()?.column(uuid).or_else(|| {
            self.refresh();
            self.usage.column(uuid)
        })?;
        self.usage.reap(column);
        Some((grant, column))
    }

    #[inline]
    fn freshen(&mut self) {
        if os::coarse_millis() >= self.fresh_until {
            self.refresh();
        }
    }

    /// Reads the limits, checks the usage file, and writes this process's words to it again.
    #[cold]
    fn refresh(&mut self) {
        self.fresh_until = os::coarse_millis() + PICKUP_MILLIS - TICK_MILLIS;
        self.limits.reload();
        let Some(limits) = self.limits.get() else { return };
        self.usage.check(&self.limits.path(kerf_ledger::paths::USAGE));

        for card in limits.cards().iter().filter(|card| card.context > 0) {
            if let Some((table, column)) = self.usage.table().zip(self.usage.column(card.uuid)) {
                table.set_price(column, card.context);
            }
        }
        for account in &mut self.accounts {
            let Some(uuid) = account.uuid else { continue };
            account.grant = limits.card(uuid).copied();
            let counted = account.grant.is_some() || account.held > 0;
            let column = counted.then(|| self.usage.column(uuid)).flatten();
            // Only a repair moves a column.
            if let Some(old) = account.column.filter(|&old| Some(old) != column) {
                self.usage.publish(old, 0);
            }
            account.column = column;
            if let Some(((table, column), most)) =
                self.usage.table().zip(column).zip(account.context)
                && account.grant.is_none_or(|grant| grant.context == 0)
            {
                table.bound_price(column, most);
            }
        }
        for account in &self.accounts {
            account.column.inspect(|&column| self.usage.publish(column, account.held));
        }
    }
}
