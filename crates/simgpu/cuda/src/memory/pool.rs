//! Pools. One takes memory from the card in large steps, and keeps what is freed: down to its
//! release threshold at the next synchronisation, or for a graph pool until it is trimmed.

use std::collections::BTreeMap;

use kerf_cuda::driver::{CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_OUT_OF_MEMORY};
use kerf_simgpu::ffi::Handle;

use super::linear::ALIGNMENT;
use super::{Location, Owner, Reach, check_size};
use crate::driver::Driver;
use crate::graph::Allocation;
use crate::queue::Point;
use crate::table::Table;
use crate::{MIB, Result, require};

/// The step in which a pool grows and shrinks.
const STEP: u64 = 32 * MIB;

#[derive(Default)]
pub struct Pools {
    pub all: Table<Pool>,
    /// The pools that the driver made itself.
    own: BTreeMap<(Kind, Location), Handle>,
    /// The pools that callers have put in the place of default ones.
    pub chosen: BTreeMap<Location, Handle>,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Kind {
    Default,
    Graph,
    Created,
    /// Destroyed by its creator. It goes with its last allocation.
    Destroyed,
}

/// An amount, and the most that it has been.
#[derive(Clone, Copy, Default)]
pub struct Level {
    pub now: u64,
    pub high: u64,
}

impl Level {
    fn set(&mut self, now: u64) {
        *self = Self { now, high: self.high.max(now) };
    }
}

pub struct Pool {
    pub kind: Kind,
    pub location: Location,
    pub threshold: u64,
    pub max_bytes: u64,
    pub used: Level,
    pub reserved: Level,
    /// Frees that their streams have yet to reach. Their memory can be reused but not released.
    pending: Vec<(Point, u64)>,
}

impl Pool {
    pub fn new(kind: Kind, location: Location) -> Self {
        Self {
            kind,
            location,
            threshold: if kind == Kind::Graph { u64::MAX } else { 0 },
            max_bytes: u64::MAX,
            used: Level::default(),
            reserved: Level::default(),
            pending: Vec::new(),
        }
    }
}

impl Pools {
    fn own(&mut self, kind: Kind, location: Location) -> Handle {
        *self.own.entry((kind, location)).or_insert_with(|| self.all.add(Pool::new(kind, location)))
    }

    pub fn default_for(&mut self, location: Location) -> Handle {
        self.own(Kind::Default, location)
    }

    /// The pool that `cuMemAllocAsync` uses.
    pub fn current_for(&mut self, location: Location) -> Handle {
        self.chosen.get(&location).copied().unwrap_or_else(|| self.default_for(location))
    }
}

impl Driver {
    pub fn graph_pool(&mut self, location: Location) -> Handle {
        self.memory.pools.own(Kind::Graph, location)
    }

    /// Grows a pool until it can give out `bytes` more.
    pub fn make_room(&mut self, handle: Handle, bytes: u64) -> Result {
        let pool = self.memory.pools.all.get(handle)?;
        let needed = pool.used.now + bytes;
        require(needed <= pool.max_bytes, CUDA_ERROR_OUT_OF_MEMORY)?;
        let (target, location) = (needed.next_multiple_of(STEP), pool.location);
        let Some(growth @ 1..) = target.checked_sub(pool.reserved.now) else { return Ok(()) };
        if let Location::Device(device) = location {
            // Out of the table, it is not among the pools that are emptied when memory is short.
            let pool = self.memory.pools.all.remove(handle)?;
            let taken = self.take_memory(device, growth, None);
            self.memory.pools.all.0.insert(handle, pool);
            taken?;
        }
        self.memory.pools.all.get(handle)?.reserved.set(target);
        Ok(())
    }

    /// Gives back all that a pool can spare beyond `keep` bytes.
    pub(super) fn trim(&mut self, handle: Handle, keep: u64) -> Result {
        let pool = self.memory.pools.all.get(handle)?;
        pool.pending.retain(|(free, _)| self.devices[free.device].queue.done < free.position);
        let needed = pool.used.now + pool.pending.iter().map(|(_, bytes)| bytes).sum::<u64>();
        let target = needed.max(keep).min(pool.reserved.now).next_multiple_of(STEP);
        if let (Location::Device(device), spare @ 1..) = (pool.location, pool.reserved.now - target)
        {
            self.devices[device].seat()?.give_back(spare, None);
        }
        pool.reserved.set(target);
        if pool.kind == Kind::Destroyed && target == 0 {
            self.memory.pools.all.remove(handle)?;
        }
        Ok(())
    }

    fn trim_each(&mut self, keep: impl Fn(&Pool) -> Option<u64>) -> Result {
        let pools = self.memory.pools.all.0.iter();
        let chosen: Vec<_> =
            pools.filter_map(|(handle, pool)| Some((*handle, keep(pool)?))).collect();
        chosen.into_iter().try_for_each(|(pool, keep)| self.trim(pool, keep))
    }

    pub fn release_pool_surplus(&mut self) -> Result {
        self.trim_each(|pool| Some(pool.threshold))
    }

    pub(super) fn empty_pools(&mut self, location: Location) -> Result {
        self.trim_each(|pool| (pool.location == location && pool.kind != Kind::Graph).then_some(0))
    }

    /// Puts memory from a pool behind `address`.
    fn draw(&mut self, pool: Handle, address: u64, bytes: u64) -> Result {
        let padded = bytes.next_multiple_of(ALIGNMENT);
        self.make_room(pool, padded)?;
        let used = &mut self.memory.pools.all.get(pool)?.used;
        used.set(used.now + padded);
        self.memory.add_device_region(address, bytes, Owner::Pool { pool });
        Ok(())
    }

    pub(super) fn allocate_from(&mut self, pool: Handle, bytes: u64) -> Result<u64> {
        check_size(bytes)?;
        let address = self.memory.addresses.take(bytes, Reach::Wide)?;
        let drawn = self.draw(pool, address, bytes);
        drawn.inspect_err(|_| self.memory.addresses.give_back(address, bytes)).map(|()| address)
    }

    /// Chooses the address of an allocation node, which stays its own for good.
    pub fn plan_allocation(&mut self, bytes: u64, location: Location) -> Result<Allocation> {
        check_size(bytes)?;
        Ok(Allocation { address: self.memory.addresses.take(bytes, Reach::Wide)?, bytes, location })
    }

    pub fn allocate_for_graph(&mut self, allocation: Allocation) -> Result {
        let unused = !self.memory.is_allocated(allocation.address);
        require(unused, CUDA_ERROR_INVALID_VALUE)?;
        let pool = self.graph_pool(allocation.location);
        self.draw(pool, allocation.address, allocation.bytes)
    }

    pub fn free_in_order(&mut self, address: u64, stream: Handle) -> Result {
        let end = self.stream_end(stream)?;
        self.free(address, Some(end))
    }

    pub(super) fn return_to_pool(
        &mut self,
        handle: Handle,
        address: u64,
        bytes: u64,
        after: Option<Point>,
    ) -> Result {
        let padded = bytes.next_multiple_of(ALIGNMENT);
        let pool = self.memory.pools.all.get(handle)?;
        pool.used.set(pool.used.now - padded);
        pool.pending.extend(after.map(|point| (point, padded)));
        if pool.kind != Kind::Graph {
            self.memory.addresses.give_back(address, bytes);
        }
        // A free outside any stream has synchronised.
        let at_once = after.is_none() || pool.kind == Kind::Destroyed;
        let keep = if at_once { pool.threshold } else { u64::MAX };
        self.trim(handle, keep)
    }
}
