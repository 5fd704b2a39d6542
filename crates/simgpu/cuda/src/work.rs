//! What can be put on a stream, and how it gets onto the card or into a capture.

use kerf_simgpu::ffi::Handle;

use crate::driver::{Driver, with};
use crate::graph::Allocation;
use crate::launch::Kernel;
use crate::memory::Transfer;
use crate::queue::{Gate, HostFunction, Point};
use crate::{Result, wait};

/// One operation. It is also a graph's node, so addresses in it are looked up only when it runs.
#[derive(Clone)]
pub enum Work {
    Kernel(Kernel),
    Transfer(Transfer),
    Host(HostFunction),
    Graph(Handle),
    Allocate(Allocation),
    Free(u64),
    Empty,
}

/// Puts the work that `make` gives on a caller's stream, and waits only if the queue is full.
/// Returns the end of that work, unless it was captured.
pub fn submit(
    stream: Handle,
    make: impl FnOnce(&mut Driver, Handle) -> Result<Work>,
) -> Result<Option<Point>> {
    let (end, overflow) = with(|driver| {
        let stream = driver.stream_for_work(stream)?;
        let work = make(driver, stream)?;
        let Some(work) = driver.capture(stream, work)? else { return Ok((None, None)) };
        let end = driver.run(stream, &[work])?;
        Ok((Some(end), driver.overflow(end.device)))
    })?;
    overflow.map_or(Ok(()), wait::until)?;
    Ok(end)
}

impl Driver {
    /// Queues `works` in order, and returns their end.
    pub fn run(&mut self, stream: Handle, works: &[Work]) -> Result<Point> {
        let queued = works.iter().try_for_each(|work| self.queue(stream, work));
        let end = self.stream_end(stream)?;
        self.poll(end.device)?;
        queued.map(|()| end)
    }

    fn queue(&mut self, stream: Handle, work: &Work) -> Result {
        let context = self.streams.get(stream)?.context;
        let device = self.contexts.get(context)?.device;
        let (nanos, effect) = match work {
            Work::Kernel(kernel) => self.prepare_kernel(context, kernel)?,
            Work::Transfer(transfer) => self.prepare_transfer(transfer)?,
            Work::Host(function) => return self.queue_gate(stream, Gate::Host(function.clone())),
            Work::Graph(graph) => return self.queue_graph(stream, *graph),
            Work::Allocate(allocation) => return self.allocate_for_graph(*allocation),
            Work::Free(address) => return self.free_in_order(*address, stream),
            Work::Empty => return Ok(()),
        };
        let device = &mut self.devices[device];
        let nanos = device.card.settings.vary(nanos, device.queue.end);
        let end = device.queue.push(nanos, effect);
        self.extend_stream(stream, end)
    }

    fn queue_graph(&mut self, stream: Handle, graph: Handle) -> Result {
        self.graphs.flatten(graph)?.iter().try_for_each(|work| self.queue(stream, work))
    }

    /// Holds up what follows on a stream.
    pub fn queue_gate(&mut self, stream: Handle, gate: Gate) -> Result {
        self.keep_gates()?;
        let device = self.stream_end(stream)?.device;
        let end = self.devices[device].queue.push_gate(gate);
        self.extend_stream(stream, end)
    }
}
