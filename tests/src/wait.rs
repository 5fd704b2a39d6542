//! Waiting for a cluster to get somewhere.

use std::{
    fmt::Debug,
    thread,
    time::{Duration, Instant},
};

/// Long enough for a busy machine; a passing test never waits for it.
const PATIENCE: Duration = Duration::from_secs(180);

/// Each look starts a `kubectl`, which takes CPU from what is being waited for.
const POLL: Duration = Duration::from_millis(400);

/// Looks until it finds what it wants. A failure shows what it saw last.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, look: impl FnMut() -> Result<T, E>) -> T {
    within(PATIENCE, what, look)
}

/// As [`eventually`], where the time is part of the promise.
#[track_caller]
pub fn within<T, E: Debug>(
    time: Duration,
    what: &str,
    mut look: impl FnMut() -> Result<T, E>,
) -> T {
    let deadline = Instant::now() + time;
    loop {
        let late = Instant::now() >= deadline;
        match look() {
            Ok(found) => return found,
            Err(seen) if late => panic!("waited {time:?} for {what}; last saw {seen:?}"),
            Err(_) => thread::sleep(POLL),
        }
    }
}
