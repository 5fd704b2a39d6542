//! Recording streams into a graph, and the calls that ruin a recording.

use std::collections::BTreeMap;

use kerf_cuda::driver::*;
use kerf_simgpu::ffi::{Handle, Out};

use crate::driver::{Driver, this_thread, with};
use crate::stream::Kind;
use crate::work::Work;
use crate::{Api, Result, require};

/// For each stream of a capture, how many of its nodes come before some point.
pub type Progress = BTreeMap<Handle, u64>;

pub struct Capture {
    pub context: Handle,
    pub origin: Handle,
    graph: Handle,
    thread: Handle,
    mode: u32,
    valid: bool,
    /// The streams that are being recorded.
    members: BTreeMap<Handle, Progress>,
}

impl Driver {
    fn capture_of(&mut self, stream: Handle) -> Option<(Handle, &mut Capture)> {
        let mut captures = self.captures.0.iter_mut();
        captures.find(|(_, it)| it.members.contains_key(&stream)).map(|(handle, it)| (*handle, it))
    }

    /// The capture that a stream is in, if any, and what the stream's next node would follow.
    pub fn capture_progress(&mut self, stream: Handle) -> Result<Option<(Handle, Progress)>> {
        let Some((handle, capture)) = self.capture_of(stream) else { return Ok(None) };
        require(capture.valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        Ok(Some((handle, capture.members[&stream].clone())))
    }

    /// Records `work` if its stream is being captured, or else gives it back.
    pub fn capture(&mut self, stream: Handle, work: Work) -> Result<Option<Work>> {
        let Some((_, capture)) = self.capture_of(stream) else { return Ok(Some(work)) };
        require(capture.valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        *capture.members.entry(stream).or_default().entry(stream).or_default() += 1;
        let graph = capture.graph;
        self.graphs.add_node(graph, work).map(|_| None)
    }

    /// Makes a stream wait for an event that was recorded in a capture, and so part of it.
    pub fn join_capture(&mut self, stream: Handle, capture: Handle, event: &Progress) -> Result {
        if let Some((other, _)) = self.capture_of(stream).filter(|(other, _)| *other != capture) {
            self.invalidate(other);
            self.invalidate(capture);
            return Err(CUDA_ERROR_STREAM_CAPTURE_MERGE);
        }
        let capture = self.captures.get(capture).or(Err(CUDA_ERROR_INVALID_VALUE))?;
        let progress = capture.members.entry(stream).or_default();
        for (member, nodes) in event {
            let known = progress.entry(*member).or_default();
            *known = (*known).max(*nodes);
        }
        Ok(())
    }

    pub fn invalidate(&mut self, capture: Handle) {
        if let Ok(capture) = self.captures.get(capture) {
            capture.valid = false;
        }
    }

    /// Invalidates each capture that a call offends, and fails the call if there was one.
    fn forbid(&mut self, offended: impl Fn(&Capture) -> bool) -> Result {
        let mut result = Ok(());
        for capture in self.captures.0.values_mut().filter(|capture| offended(capture)) {
            capture.valid = false;
            result = Err(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        }
        result
    }

    /// For a call that cannot be recorded on `stream`.
    pub fn forbid_capture_of(&mut self, stream: Handle) -> Result {
        self.forbid(|capture| capture.members.contains_key(&stream))
    }

    /// For a call that involves all of a context's streams. No mode allows one.
    pub fn forbid_captures_in(&mut self, context: Handle) -> Result {
        self.forbid(|capture| capture.context == context)
    }

    /// For a call that NVIDIA's manual calls potentially unsafe. It can ruin another thread's
    /// capture, unless one of the two threads has chosen a laxer mode.
    pub fn forbid_during_capture(&mut self) -> Result {
        let (thread, mode) = (this_thread(), self.thread().capture_mode);
        self.forbid(|capture| match (mode, capture.mode) {
            (CU_STREAM_CAPTURE_MODE_RELAXED, _) | (_, CU_STREAM_CAPTURE_MODE_RELAXED) => false,
            (CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_GLOBAL) => true,
            _ => capture.thread == thread,
        })
    }

    /// For any use of `stream`: the legacy stream would wait for a captured blocking one.
    pub fn forbid_implicit_capture(&mut self, stream: Handle) -> Result {
        let awaited = self.awaited_by_legacy(stream)?;
        self.forbid(|capture| awaited.iter().any(|it| capture.members.contains_key(it)))
            .or(Err(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT))
    }

    /// The captured streams that `stream` would wait for by being the legacy one.
    fn awaited_by_legacy(&mut self, stream: Handle) -> Result<Vec<Handle>> {
        let stream = self.streams.get(stream)?;
        let (context, legacy) = (stream.context, stream.kind == Kind::Legacy);
        let members = self.captures.0.values().flat_map(|capture| capture.members.keys());
        let blocks = |member: &Handle| {
            let member = self.streams.0.get(member);
            legacy && member.is_some_and(|it| it.context == context && it.kind == Kind::Blocking)
        };
        Ok(members.copied().filter(blocks).collect())
    }

    fn begin_capture(&mut self, stream: Handle, graph: Option<Handle>, mode: u32) -> Result {
        require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE)?;
        let origin = self.stream(stream)?;
        require(self.capture_of(origin).is_none(), CUDA_ERROR_ILLEGAL_STATE)?;
        let stream = self.streams.get(origin)?;
        require(stream.kind != Kind::Legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
        self.captures.add(Capture {
            context: stream.context,
            origin,
            graph: graph.unwrap_or_else(|| self.graphs.create()),
            thread: this_thread(),
            mode,
            valid: true,
            members: [(origin, Progress::new())].into(),
        });
        Ok(())
    }

    fn end_capture(&mut self, stream: Handle) -> Result<Handle> {
        let stream = self.stream(stream)?;
        let (handle, capture) = self.capture_of(stream).ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        if capture.origin != stream {
            capture.valid = false;
            return Err(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
        }
        let capture = self.captures.remove(handle)?;
        let own = capture.thread == this_thread() || capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED;
        let seen = &capture.members[&stream];
        let joined =
            capture.members.iter().all(|(member, its)| its.get(member) == seen.get(member));
        require(own, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
            .and(require(capture.valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED))
            .and(require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED))
            .map(|()| capture.graph)
            .or_else(|error| self.graphs.destroy(capture.graph).and(Err(error)))
    }
}

impl Api {
    pub fn cuStreamBeginCapture(stream: Handle) -> Result {
        Self::cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)
    }

    pub fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> Result {
        with(|driver| driver.begin_capture(stream, None, mode))
    }

    pub fn cuStreamBeginCaptureToGraph(
        stream: Handle,
        graph: Handle,
        _after: *const CUgraphNode,
        _edges: *const c_void,
        _count: usize,
        mode: u32,
    ) -> Result {
        with(|driver| {
            driver.graphs.flatten(graph)?;
            driver.begin_capture(stream, Some(graph), mode)
        })
    }

    pub fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Result {
        let ended = with(|driver| driver.end_capture(stream));
        graph.set(ended.unwrap_or_default()).and(ended.map(drop))
    }

    pub fn cuStreamIsCapturing(stream: Handle, status: Out<u32>) -> Result {
        Self::cuStreamGetCaptureInfo(stream, status, None)
    }

    pub fn cuStreamGetCaptureInfo(
        stream: Handle,
        status: Out<u32>,
        id: Option<Out<u64>>,
    ) -> Result {
        Self::cuStreamGetCaptureInfo_v2(stream, status, id, None, None, None)
    }

    /// Graphs keep no edges, so there are never dependencies to report.
    pub fn cuStreamGetCaptureInfo_v2(
        stream: Handle,
        status: Out<u32>,
        id: Option<Out<u64>>,
        graph: Option<Out<Handle>>,
        after: Option<Out<*const CUgraphNode>>,
        count: Option<Out<u64>>,
    ) -> Result {
        with(|driver| {
            let stream = driver.stream(stream)?;
            // Asking is the one use of the legacy stream that fails without ruining anything.
            let clear = driver.awaited_by_legacy(stream)?.is_empty();
            require(clear, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)?;
            match driver.capture_of(stream) {
                None => status.set(CU_STREAM_CAPTURE_STATUS_NONE),
                Some((_, Capture { valid: false, .. })) => {
                    status.set(CU_STREAM_CAPTURE_STATUS_INVALIDATED)
                }
                Some((handle, capture)) => status
                    .set(CU_STREAM_CAPTURE_STATUS_ACTIVE)
                    .and(id.map_or(Ok(()), |id| id.set(handle.0)))
                    .and(graph.map_or(Ok(()), |graph| graph.set(capture.graph)))
                    .and(after.map_or(Ok(()), |after| after.set(std::ptr::null())))
                    .and(count.map_or(Ok(()), |count| count.set(0))),
            }
        })
    }

    pub fn cuStreamGetCaptureInfo_v3(
        stream: Handle,
        status: Out<u32>,
        id: Option<Out<u64>>,
        graph: Option<Out<Handle>>,
        after: Option<Out<*const CUgraphNode>>,
        edges: Option<Out<*const c_void>>,
        count: Option<Out<u64>>,
    ) -> Result {
        Self::cuStreamGetCaptureInfo_v2(stream, status, id, graph, after, count)?;
        edges.map_or(Ok(()), |edges| edges.set(std::ptr::null()))
    }

    pub fn cuThreadExchangeStreamCaptureMode(mode: Out<u32>) -> Result {
        require(mode.get() <= CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE)?;
        with(|driver| mode.set(std::mem::replace(&mut driver.thread().capture_mode, mode.get())))
    }
}
