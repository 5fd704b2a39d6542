//! A tenant whose own files are missing or damaged is told so, and takes nothing from anyone.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Duration;

use kerf_ledger::limits::PICKUP_MILLIS;
use kerf_ledger::{paths, usage};

use crate::machine::{CONTEXT, LIMIT, Machine};

#[test]
fn with_no_readable_limits_nothing_can_be_allocated_until_they_return() {
    let machine = Machine::new();
    let cases = [
        (None, "there is no such file"),
        (Some("\u{0}garbage"), "it does not start with \"kerf-limits 1\""),
        (Some("kerf-limits 2\nend\n"), "it has version 2"),
        (Some("kerf-limits 1\ntenant a\n"), "it is incomplete"),
    ];
    for (text, cause) in cases {
        let tenant = machine.tenant();
        let path = tenant.path(paths::LIMITS);
        text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        let mut process = tenant.process();
        process.is_refused("start 0");
        process.is_refused("take physical 2");
        assert_eq!(process.ask("nvml used 0"), 0);

        let said = process.stderr();
        let start = format!("kerf: cannot read the GPU limits in {}: {cause}", path.display());
        assert!(said.starts_with(&start) && said.lines().count() == 1, "{said}");
        tenant.publish();
        process.does("start 0");
    }
}

#[test]
fn a_running_process_keeps_the_last_limits_that_it_could_read() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let mut process = tenant.started();
    fs::remove_file(tenant.path(paths::LIMITS)).unwrap();
    process.is_refused("take linear 4000");
    process.does("take linear 3000");
    assert!(process.stderr().contains("The last ones that were read still hold."));
}

#[test]
fn a_truncated_or_garbled_usage_file_is_made_anew_and_shared_as_before() {
    let machine = Machine::new();
    let full_of_strangers = usage::HEADER.into_iter().chain([0xa5; usage::SIZE - 8]).collect();
    for bytes in [vec![], vec![1; 100], vec![0xff; usage::SIZE], full_of_strangers] {
        let tenant = machine.tenant();
        fs::write(tenant.path(paths::USAGE), bytes).unwrap();
        let (mut first, mut second) = (tenant.started(), tenant.started());
        first.does("take linear 3000");
        assert_eq!(second.used(), 2 * CONTEXT + 3000);

        let said = first.stderr() + &second.stderr();
        assert!(said.starts_with("kerf: the GPU usage file was damaged"), "{said}");
        assert_eq!(said.lines().count(), 1, "{said}");
    }
}

#[test]
fn a_process_that_was_running_when_the_file_was_garbled_counts_again() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let mut process = tenant.started();
    process.does("take linear 3000");
    let file = File::options().write(true).open(tenant.path(paths::USAGE)).unwrap();
    file.write_all_at(&vec![0x5a; usage::SIZE], 0).unwrap();
    process.asks_until("cuda used", |_, said| said.contains("usage file was damaged"));
    assert_eq!(tenant.started().used(), 2 * CONTEXT + 3000);
}

#[test]
fn a_process_that_was_idle_when_the_file_was_truncated_mends_it() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let mut process = tenant.started();
    fs::write(tenant.path(paths::USAGE), []).unwrap();
    // Not a wait for anything to happen: being idle this long is the case under test.
    thread::sleep(Duration::from_millis(PICKUP_MILLIS));
    process.does("take linear 3000");
    assert!(process.stderr().contains("damaged (it is cut to 0 of its"), "{}", process.stderr());
    assert_eq!(tenant.started().used(), 2 * CONTEXT + 3000);
}

#[test]
fn with_no_usable_usage_file_each_process_is_still_held_to_the_limit() {
    let machine = Machine::new();
    let mut newer: Vec<_> = usage::initial().collect();
    newer[usage::HEADER.len() - 1] += 1;
    for (bytes, cause) in [(None, "there is no such file"), (Some(newer), "it has version 2")] {
        let tenant = machine.tenant();
        let path = tenant.path(paths::USAGE);
        bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        let mut process = tenant.started();
        process.does(&format!("take linear {}", LIMIT - CONTEXT));
        process.is_refused("take linear 2");
        let start = format!("kerf: cannot use {}: {cause}", path.display());
        assert!(process.stderr().starts_with(&start), "{}", process.stderr());
    }
}

#[test]
fn a_program_that_closes_our_descriptor_stays_counted_and_its_own_file_is_left_alone() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let mut process = tenant.started();
    process.does("take linear 3000");
    process.does("close-usage");
    process.is_refused("take linear 3000");
    assert_eq!(tenant.started().used(), 2 * CONTEXT + 3000);
    assert_eq!(fs::metadata(tenant.path("bystander")).unwrap().len(), 0);
}
