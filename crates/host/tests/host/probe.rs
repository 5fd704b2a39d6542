//! Whatever becomes of the probe's child, its caller gets an answer.

use std::{path::Path, time::Duration};

use kerf_host::{Probe, ProbeError};

use crate::driver::Root;

#[test]
fn a_child_that_hangs_crashes_or_is_missing_is_reported_as_such() {
    let machine = Root::new();
    machine.driver_in("/usr/lib64", "550.54.15");
    let driver = machine.find();
    let ask = |program: &Path, deadline| {
        Probe::with_program(&driver, program).with_deadline(deadline).survey().unwrap_err()
    };
    let (briefly, patiently) = (Duration::from_millis(100), Duration::from_secs(60));
    // It prints its arguments for ever, and never reads a question.
    assert!(matches!(ask("yes".as_ref(), briefly), ProbeError::Hung(_)));
    assert!(matches!(ask("false".as_ref(), patiently), ProbeError::Crashed));
    assert!(matches!(ask("./no-such-program".as_ref(), patiently), ProbeError::Start(_)));
}
