//! Events. Their times are the card's, so they include the turns of other processes.

use std::time::Duration;

use kerf_cuda::driver::*;
use kerf_simgpu::ffi::{Handle, Out};

use crate::capture::Progress;
use crate::driver::{Driver, with};
use crate::queue::{Gate, Point, Stamp};
use crate::{Api, Result, require, wait};

pub struct Event {
    pub context: Handle,
    timed: bool,
    record: Record,
}

/// What an event last recorded.
#[derive(Clone)]
enum Record {
    Nothing,
    Work(Point, Option<Stamp>),
    Captured(Handle, Progress),
}

impl Driver {
    fn record(&mut self, event: Handle, mut point: Point) -> Result<Point> {
        self.poll(point.device)?;
        let queue = &mut self.devices[point.device].queue;
        if queue.done == queue.end {
            // Even to write a time, an idle process has to wait for its turn.
            point.position = queue.push(0, None);
        }
        let event = self.events.get(event)?;
        event.record = Record::Work(point, event.timed.then(|| queue.stamp(point.position)));
        self.poll(point.device).map(|()| point)
    }

    /// What an event waits for, for a call that asks whether that is done.
    fn awaited(&mut self, event: Handle) -> Result<Point> {
        let Event { context, record, .. } = self.events.get(event)?;
        let (context, record) = (*context, record.clone());
        if let Record::Captured(capture, _) = record {
            self.invalidate(capture);
            return Err(CUDA_ERROR_CAPTURED_EVENT);
        }
        self.forbid_during_capture()?;
        match record {
            Record::Work(point, _) => Ok(point),
            _ => Ok(Point { position: 0, ..self.context_end(context)? }),
        }
    }

    fn time_of(&mut self, event: Handle) -> Result<u64> {
        let point = self.awaited(event)?;
        let Record::Work(_, Some(stamp)) = self.events.get(event)?.record.clone() else {
            return Err(CUDA_ERROR_INVALID_HANDLE);
        };
        self.has_reached(point)?;
        stamp.get().copied().ok_or(CUDA_ERROR_NOT_READY)
    }
}

impl Api {
    pub fn cuEventCreate(event: Out<Handle>, flags: u32) -> Result {
        with(|driver| {
            let (context, timed) = (driver.current()?, flags & CU_EVENT_DISABLE_TIMING == 0);
            event.set(driver.events.add(Event { context, timed, record: Record::Nothing }))
        })
    }

    pub fn cuEventDestroy(event: Handle) -> Result {
        Self::cuEventDestroy_v2(event)
    }

    pub fn cuEventDestroy_v2(event: Handle) -> Result {
        with(|driver| driver.events.remove(event).map(drop))
    }

    pub fn cuEventRecord(event: Handle, stream: Handle) -> Result {
        with(|driver| {
            let stream = driver.stream_for_work(stream)?;
            let together = driver.events.get(event)?.context == driver.streams.get(stream)?.context;
            require(together, CUDA_ERROR_INVALID_HANDLE)?;
            if let Some((capture, progress)) = driver.capture_progress(stream)? {
                driver.events.get(event)?.record = Record::Captured(capture, progress);
                return Ok(());
            }
            let end = driver.stream_end(stream)?;
            let recorded = driver.record(event, end)?;
            driver.extend_stream(stream, recorded.position)
        })
    }

    pub fn cuEventRecordWithFlags(event: Handle, stream: Handle, _flags: u32) -> Result {
        Self::cuEventRecord(event, stream)
    }

    pub fn cuCtxRecordEvent(context: Handle, event: Handle) -> Result {
        with(|driver| {
            let context = driver.usable(context)?;
            require(driver.events.get(event)?.context == context, CUDA_ERROR_INVALID_HANDLE)?;
            driver.forbid_captures_in(context)?;
            let end = driver.context_end(context)?;
            driver.contexts.get(context)?.end = driver.record(event, end)?.position;
            Ok(())
        })
    }

    pub fn cuEventQuery(event: Handle) -> Result {
        with(|driver| {
            let point = driver.awaited(event)?;
            require(driver.has_reached(point)?, CUDA_ERROR_NOT_READY)
        })
    }

    pub fn cuEventSynchronize(event: Handle) -> Result {
        wait::synchronize(|driver| driver.awaited(event))
    }

    pub fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Result {
        Self::cuEventElapsedTime_v2(milliseconds, start, end)
    }

    pub fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> Result {
        let (start, end) = with(|driver| Ok((driver.time_of(start)?, driver.time_of(end)?)))?;
        let between = Duration::from_nanos(end.abs_diff(start)).as_secs_f32() * 1000.0;
        milliseconds.set(if end < start { -between } else { between })
    }

    pub fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> Result {
        with(|driver| {
            let stream = driver.stream_for_work(stream)?;
            match driver.events.get(event)?.record.clone() {
                Record::Nothing => Ok(()),
                Record::Captured(capture, progress) => {
                    driver.join_capture(stream, capture, &progress)
                }
                Record::Work(point, _) => {
                    driver
                        .forbid_capture_of(stream)
                        .or(Err(CUDA_ERROR_STREAM_CAPTURE_ISOLATION))?;
                    if point.device == driver.stream_end(stream)?.device {
                        driver.extend_stream(stream, point.position)
                    } else {
                        driver.queue_gate(stream, Gate::Reached(point))
                    }
                }
            }
        })
    }
}
