//! What is on a card: its processes, their memory and their work.

use std::collections::BTreeMap;

use crate::timeslice::{Engine, QueueId, Settings};

/// The most holds on shareable allocations that a card keeps.
pub(crate) const MAX_SHARES: usize = 1024;

/// A card at one moment.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct State {
    /// Its time.
    pub engine: Engine,
    /// The processes that have opened it.
    pub clients: Vec<Client>,
    /// The most that [`State::used`] has been.
    pub peak: u64,
    /// When the dead were last looked for.
    pub(crate) swept: u64,
}
words!(State: engine, clients, peak, swept);

/// One process on one card.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Client {
    /// Its work. No other client of the card ever has the same.
    pub queue: QueueId,
    pub(crate) seat: u64,
    /// Its PID in its own namespace.
    pub own_pid: u64,
    /// The inode of its PID namespace, or 0 if it has no `/proc`.
    pub pid_namespace: u64,
    /// The inode of its mount namespace, or 0 if it has no `/proc`.
    pub mount_namespace: u64,
    pub(crate) private: u64,
    pub(crate) shares: Vec<Share>,
}
words!(Client: queue, seat, own_pid, pid_namespace, mount_namespace, private, shares);

/// A hold on an allocation that several processes may have, and that the card counts once.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Share {
    id: u64,
    bytes: u64,
}
words!(Share: id, bytes);

impl Client {
    /// The memory that it keeps from being freed.
    pub fn bytes(&self) -> u64 {
        self.private + self.shares.iter().map(|share| share.bytes).sum::<u64>()
    }

    /// A number that no other client of the card ever has.
    pub fn serial(&self) -> u64 {
        self.queue.serial
    }
}

impl State {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { engine: Engine::new(settings), clients: Vec::new(), peak: 0, swept: 0 }
    }

    /// The memory that processes hold.
    pub fn used(&self) -> u64 {
        let shares = self.clients.iter().flat_map(|client| &client.shares);
        let distinct: BTreeMap<_, _> = shares.map(|share| (share.id, share.bytes)).collect();
        self.clients.iter().map(|client| client.private).chain(distinct.into_values()).sum()
    }

    /// Gives a client `bytes` more, as the shareable allocation `share` if there is one, unless
    /// that takes the card past `ceiling`.
    pub(crate) fn take(
        &mut self,
        id: QueueId,
        bytes: u64,
        share: Option<u64>,
        ceiling: u64,
    ) -> bool {
        let mut shares = self.clients.iter().flat_map(|client| &client.shares);
        if share.is_some() && shares.clone().count() >= MAX_SHARES {
            return false;
        }
        let counted = shares.any(|held| Some(held.id) == share);
        let used = self.used().saturating_add(if counted { 0 } else { bytes });
        let Some(client) = self.client(id).filter(|_| used <= ceiling) else {
            return false;
        };
        match share {
            Some(id) => client.shares.push(Share { id, bytes }),
            None => client.private += bytes,
        }
        self.peak = self.peak.max(used);
        true
    }

    /// Undoes one [`State::take`].
    pub(crate) fn give_back(&mut self, id: QueueId, bytes: u64, share: Option<u64>) {
        let Some(client) = self.client(id) else { return };
        match client.shares.iter().position(|held| Some(held.id) == share) {
            Some(index) => drop(client.shares.swap_remove(index)),
            None => client.private = client.private.saturating_sub(bytes),
        }
    }

    /// Drops the clients that are `gone`, with their memory and their work.
    pub(crate) fn evict(&mut self, gone: impl Fn(&Client) -> bool) {
        for client in self.clients.extract_if(.., |client| gone(client)) {
            self.engine.remove_queue(client.queue);
        }
    }

    fn client(&mut self, id: QueueId) -> Option<&mut Client> {
        self.clients.iter_mut().find(|client| client.queue == id)
    }
}
