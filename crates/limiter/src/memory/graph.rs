//! Graphs' allocation nodes, which take memory when the graph is uploaded or launched.
//!
//! Captured, added and child nodes all end up in the graph that is instantiated, so that is where
//! they are counted. The count only admits the graph: its [gauge](super::gauge) says what it took.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::{array, mem, ptr};

use kerf_cuda::driver::*;

use super::gauge::{CHUNK, Gauge};
use super::{Card, Reservation, round_up};
use crate::driver::{Call, Outcome, calls, query};
use crate::map::Map;
use crate::os::{Pages, Zeroable};
use crate::process;
use crate::tenant::MAX_DEVICES;

const MAX_NESTING: u32 = 32;

/// Lets graphs launch at no cost while none of them allocates.
static ANY_ALLOCATES: AtomicBool = AtomicBool::new(false);

/// What a graph takes on one card.
#[derive(Clone, Copy)]
pub struct Need {
    card: Card,
    /// Its peak if its nodes run one after another.
    least: u64,
    /// The sum of its allocations.
    most: u64,
    /// What it leaves allocated.
    left: u64,
    has_run: bool,
}

// SAFETY: every field is an integer or a `bool`.
unsafe impl Zeroable for Need {}

/// By card.
type Needs = [Option<Need>; MAX_DEVICES];

/// Whether instantiating with these parameters also uploads.
pub unsafe fn uploads(params: *const CUDA_GRAPH_INSTANTIATE_PARAMS) -> bool {
    // SAFETY: it is the program's argument.
    unsafe { params.as_ref() }.is_some_and(|p| p.flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD != 0)
}

pub unsafe fn instantiate(
    call: impl Call,
    exec: *mut CUgraphExec,
    graph: CUgraph,
    upload: bool,
) -> Outcome {
    let mut tally = Tally { needs: [None; _], allocations: Map::new() };
    // SAFETY: the graph is the program's.
    query::beside_captures(|| unsafe { tally.add_graph(graph, MAX_NESTING) });
    if upload { take(call, &tally.needs) } else { call() }?;
    // SAFETY: the driver has written it.
    remember(unsafe { *exec }, &tally.needs, upload);
    Ok(())
}

/// Serves an upload or a launch.
#[inline]
pub fn run(call: impl Call, exec: CUgraphExec) -> Outcome {
    if !ANY_ALLOCATES.load(Relaxed) {
        return call();
    }
    let needs = look_up(exec, |graphs, key| graphs.get(key));
    take(call, &needs).map(|()| remember(exec, &needs, true))
}

/// The memory stays with the card's graphs until it is trimmed.
pub fn destroy(call: impl Call, exec: CUgraphExec) -> Outcome {
    // Forgotten first, since the handle may be another thread's as soon as it is free.
    let needs = look_up(exec, Map::remove);
    call().inspect_err(|_| remember(exec, &needs, false))
}

fn look_up(exec: CUgraphExec, find: impl Fn(&mut Map<Need>, u64) -> Option<Need>) -> Needs {
    let mut needs = [None; _];
    let graphs = &mut process::lock().holdings.graphs;
    Card::known().zip(&mut needs).for_each(|(card, need)| *need = find(graphs, key(exec, card)));
    needs
}

fn remember(exec: CUgraphExec, needs: &Needs, has_run: bool) {
    for &need in needs.iter().flatten() {
        process::lock().holdings.graphs.insert(key(exec, need.card), Need { has_run, ..need });
        ANY_ALLOCATES.store(true, Relaxed);
    }
}

fn key(exec: CUgraphExec, card: Card) -> u64 {
    (exec as u64).wrapping_mul(MAX_DEVICES as u64) | card.index() as u64
}

fn take(call: impl Call, needs: &Needs) -> Outcome {
    let mut reservations: [_; MAX_DEVICES] = array::from_fn(|_| None);
    for (need, place) in needs.iter().flatten().zip(&mut reservations) {
        *place = Some((need.card, need.reserve()?));
    }
    call()?;
    for (card, reservation) in reservations.into_iter().flatten() {
        Gauge::graphs(card).read(reservation);
    }
    Ok(())
}

impl Need {
    fn reserve(&self) -> Outcome<Reservation> {
        // Graphs share their memory. One that has run may be among those that are using it, so it can
        // count on all but what the others leave allocated.
        let gauge = Gauge::graphs(self.card);
        let fits = |reusable: Option<u64>| reusable.is_some_and(|bytes| bytes >= self.least);
        let shared = || Some(gauge.reserved()?.saturating_sub(self.left_by_others()));
        if self.has_run && fits(shared()) {
            return Ok(self.card.reserve_nothing());
        }
        match self.card.try_reserve(round_up(self.most, CHUNK)) {
            Ok(reservation) => Ok(reservation),
            Err(_) if fits(gauge.idle()) => Ok(self.card.reserve_nothing()),
            Err(_) => self.card.reserve(round_up(self.least, CHUNK), "a graph"),
        }
    }

    /// At most this much is still allocated by the card's other graphs.
    fn left_by_others(&self) -> u64 {
        let process = process::lock();
        let all = process.holdings.graphs.iter().map(|(_, need)| need);
        let left = all.filter(|need| need.card == self.card && need.has_run).map(|need| need.left);
        left.fold(0, u64::saturating_add).saturating_sub(self.left)
    }
}

/// Follows a graph's allocations and frees, in the order in which they were added.
struct Tally {
    needs: Needs,
    /// Each live allocation, by address, as the need of a graph that held nothing else.
    allocations: Map<Need>,
}

impl Tally {
    unsafe fn add_graph(&mut self, graph: CUgraph, nesting: u32) -> Option<()> {
        // SAFETY: the graph and its nodes are alive, and each result has room.
        unsafe {
            let mut count = query::answer(|n| calls::cuGraphGetNodes(graph, ptr::null_mut(), n))?;
            let mut nodes = Pages::zeroed(count).ok()?;
            calls::cuGraphGetNodes(graph, nodes.as_mut_ptr(), &raw mut count).ok()?;
            for &node in nodes.iter().take(count) {
                self.add_node(node, nesting);
            }
        }
        Some(())
    }

    unsafe fn add_node(&mut self, node: CUgraphNode, nesting: u32) -> Option<()> {
        // SAFETY: the node is alive, and each result has room.
        unsafe {
            match query::answer(|kind| calls::cuGraphNodeGetType(node, kind))? {
                CU_GRAPH_NODE_TYPE_GRAPH => {
                    let child = query::answer(|g| calls::cuGraphChildGraphNodeGetGraph(node, g))?;
                    self.add_graph(child, nesting.checked_sub(1)?)
                }
                CU_GRAPH_NODE_TYPE_MEM_ALLOC => {
                    let mut params: CUDA_MEM_ALLOC_NODE_PARAMS = mem::zeroed();
                    calls::cuGraphMemAllocNodeGetParams(node, &raw mut params).ok()?;
                    let card = Card::at(params.poolProps.location)?;
                    self.allocate(card, params.dptr, params.bytesize as u64)
                }
                CU_GRAPH_NODE_TYPE_MEM_FREE => {
                    self.free(query::answer(|at| calls::cuGraphMemFreeNodeGetParams(node, at))?)
                }
                _ => None,
            }
        }
    }

    fn allocate(&mut self, card: Card, address: CUdeviceptr, bytes: u64) -> Option<()> {
        let nothing = Need { card, least: 0, most: 0, left: 0, has_run: false };
        let need = self.needs.get_mut(card.index())?.get_or_insert(nothing);
        need.left = need.left.saturating_add(bytes);
        need.least = need.least.max(need.left);
        need.most = need.most.saturating_add(bytes);
        self.allocations.insert(address, Need { least: bytes, most: bytes, ..nothing });
        Some(())
    }

    fn free(&mut self, address: CUdeviceptr) -> Option<()> {
        let freed = self.allocations.remove(address)?;
        let need = self.needs.get_mut(freed.card.index())?.as_mut()?;
        need.left = need.left.saturating_sub(freed.most);
        Some(())
    }
}
