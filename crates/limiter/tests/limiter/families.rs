//! Each way of taking memory is charged what the card really gives, and never passes the limit.

use crate::machine::{CONTEXT, LIMIT, Machine};

/// `untouched` is for memory that the simulator takes only when a kernel uses it.
fn is_held_to_the_limit(ways: &[&str], untouched: bool) {
    let machine = Machine::new();
    for way in ways {
        let tenant = machine.tenant();
        let (mut process, mut sibling) = (tenant.started(), tenant.process());
        process.does(&format!("take {way} 2048"));
        assert_eq!(sibling.ask("nvml used 0"), CONTEXT + 2048, "{way}");
        assert_eq!(machine.used_and_peak().0, CONTEXT + if untouched { 0 } else { 2048 }, "{way}");

        process.does(&format!("give {way}"));
        assert_eq!(sibling.ask("nvml used 0"), CONTEXT, "{way}");
        assert_eq!(process.stderr(), "", "{way}");

        process.does("take physical 2048");
        process.is_refused(&format!("take {way} 2048"));
        assert_eq!(process.used(), CONTEXT + 2048, "{way}");
        assert!(machine.used_and_peak().1 <= LIMIT, "{way}");
        assert!(process.stderr().starts_with("kerf: out of GPU memory"), "{way}");
    }
}

#[test]
fn linear_and_pitched_memory_is_held_to_the_limit() {
    is_held_to_the_limit(&["linear", "narrow-linear", "pitched", "narrow-pitched"], false);
}

#[test]
fn managed_memory_counts_in_full_before_it_is_touched() {
    is_held_to_the_limit(&["managed"], true);
}

#[test]
fn pools_are_held_to_the_limit() {
    let ways = ["async", "async-per-thread", "pool", "pool-per-thread", "pool-by-default"];
    is_held_to_the_limit(&ways, false);
}

#[test]
fn physical_allocations_are_held_to_the_limit() {
    is_held_to_the_limit(&["physical"], false);
}

#[test]
fn arrays_are_held_to_the_limit() {
    is_held_to_the_limit(&["array", "array-v1", "array-3d", "array-3d-v1", "mipmap"], false);
}

#[test]
fn graph_memory_is_held_to_the_limit_at_its_peak() {
    let launched = ["graph", "graph-per-thread", "graph-captured", "graph-reusing"];
    is_held_to_the_limit(&[&launched[..], &["upload", "upload-at-once"]].concat(), false);
}

#[test]
fn modules_and_libraries_are_held_to_the_limit() {
    let ways = ["module", "module-ex", "module-file", "library", "library-before-context"];
    is_held_to_the_limit(&ways, false);
}

#[test]
fn a_larger_heap_is_held_to_the_limit() {
    is_held_to_the_limit(&["heap"], false);
}

#[test]
fn memory_on_the_host_is_not_charged() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let mut process = tenant.started();
    process.does("take physical-on-host 8192");
    process.does("take pool-on-host 8192");
    assert_eq!(process.used(), CONTEXT);
}

#[test]
fn the_last_page_can_be_had_and_the_next_is_refused_in_one_line_that_says_why() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let (mut process, mut sibling) = (tenant.started(), tenant.started());
    sibling.does("take linear 1024");
    process.does(&format!("take linear {}", LIMIT - 2 * CONTEXT - 1024));
    process.is_refused("take linear 2");
    assert_eq!(machine.used_and_peak(), (LIMIT, LIMIT));
    assert_eq!(
        process.stderr(),
        format!(
            "kerf: out of GPU memory: cannot allocate 2Mi for a buffer on {}: the limit is 4Gi, and \
             4Gi is in use (2.7Gi by this process). Free some, or ask for more with kerf.dev/memory \
             or kerf run --memory.\n",
            machine.uuid(0)
        )
    );
}

#[test]
fn an_absurd_size_is_refused_and_a_call_that_the_driver_rejects_costs_nothing() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let mut process = tenant.started();
    process.is_refused("take linear -1");
    process.is_refused("take async -1");
    assert_eq!(process.ask("take linear 0"), 1);
    assert_eq!(process.ask("take physical 1"), 1);
    process.does("take linear 64");
    process.does("give linear");
    assert_eq!(process.ask("give linear"), 1);
    assert_eq!(process.used(), CONTEXT);
}
