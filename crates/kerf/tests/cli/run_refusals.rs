//! Every refusal and every wait names its cause, its figures and a remedy.

use rustix::process::Signal;

use crate::machine::{Machine, Outcome, Running, SUCCESS, TENANT, eventually, python};

#[test]
fn a_full_card_refuses_with_figures_the_holder_and_a_remedy() {
    let machine = Machine::new();
    let holder = machine.holder("--simulate A100 --memory 60Gi");
    let named = format!("'s `cat` (process {})", holder.pid());
    let says = ["it needs 40Gi", "card 0", "and 19.", "Gi is free", "60Gi for ", &named, "--wait"];
    machine.attempt("--simulate A100 --memory 40Gi").failed(1, &says);
    machine.attempt("--simulate A100 --memory 19Gi").passed();
}

#[test]
fn guaranteed_compute_never_passes_the_whole_card() {
    let machine = Machine::new();
    let _holder = machine.holder("--simulate A100 --memory 1Gi --compute 70");
    let refused = machine.attempt("--simulate A100 --memory 1Gi --compute 31");
    refused.failed(1, &["31% compute is needed and 30% is free", "70% compute for"]);
    machine.attempt("--simulate A100 --memory 1Gi --compute 30").passed();
}

#[test]
fn whole_cards_and_slices_keep_each_other_out() {
    let machine = Machine::new();
    let slice = machine.holder("--simulate T4 --memory 1Gi");
    machine.attempt("--simulate T4").failed(1, &["one whole card", "1Gi for"]);
    slice.finish().passed();
    let _whole = machine.holder("--simulate T4");
    machine.attempt("--simulate T4 --memory 1Gi").failed(1, &["it is held whole"]);
}

#[test]
fn a_waiting_run_says_why_and_starts_when_there_is_room() {
    let machine = Machine::new();
    let holder = machine.holder("--simulate T4 --memory 10Gi");
    let waiter =
        Running::start(&mut machine.shell("--simulate T4 --memory 10Gi --wait", "echo in"));
    eventually("it says why it waits", || waiter.stderr().contains("10Gi for"));
    assert!(waiter.stderr().starts_with("kerf: waiting to run sh"), "{}", waiter.stderr());
    holder.finish().passed();
    assert_eq!(waiter.finish().passed(), "in");
}

#[test]
fn a_waiting_run_can_be_interrupted() {
    let machine = Machine::new();
    let _holder = machine.holder("--simulate T4");
    let mut waiter = Running::start(&mut machine.shell("--simulate T4 --wait", "echo in"));
    eventually("it waits", || waiter.stderr().contains("waiting"));
    waiter.signal(Signal::TERM);
    assert!(!waiter.wait().success());
    assert_eq!(waiter.line(), None);
}

#[test]
fn what_can_never_fit_fails_at_once_even_when_told_to_wait() {
    let machine = Machine::new();
    let too_large = machine.attempt("--simulate T4 --memory 16Gi --wait");
    too_large.failed(1, &["it needs 16Gi", "it has only 15.", "Waiting would not help"]);
    let too_many = machine.attempt("--simulate T4x2 --gpus 3 --wait");
    too_many.failed(1, &["3 whole cards", "this machine has 2"]);
}

#[test]
fn misuse_exits_2_and_names_the_fix() {
    let machine = Machine::new();
    for (flags, says) in [
        ("--memory 4096", "4096Mi or 4Gi"),
        ("--memory lots", "such as 4Gi"),
        ("--memory -1Gi", "such as 4Gi"),
        ("--compute 101", "0 to 100"),
        ("--compute 0", "--memory"),
        ("--compute 50 --compute-limit 20", "below --compute 50%"),
        ("--memory 1Gi --compute-limit 0", "1 to 100"),
        ("--gpus 0", "--gpus"),
        ("--gpus 2 --gpu 0", "cannot be used with"),
        ("--priority high", "--memory"),
        ("--simulate B9000", "A100"),
    ] {
        machine.attempt(flags).failed(2, &[says]);
    }
    Outcome::of(&mut machine.kerf("run --simulate T4")).failed(2, &["COMMAND"]);
}

#[test]
fn the_simulator_is_never_chosen_unasked() {
    let machine = Machine::new();
    machine.attempt("--simulate A100 --memory 1Gi").passed();
    let outcome = machine.attempt("--memory 1Gi");
    assert!(!outcome.stderr.contains("is simulated"), "{outcome:?}");
    // A developer's machine may have a driver.
    if kerf_host::Driver::find("/".as_ref()).is_err() {
        let places = ["libnvidia-ml.so.1", "/run/nvidia/driver", "usr/lib64", "--simulate"];
        outcome.failed(1, &places);
    }
}

#[test]
fn a_nested_run_is_refused_rather_than_left_to_escape_or_to_wait_for_itself() {
    let machine = Machine::new();
    for outer in ["--simulate T4", "--simulate T4 --memory 1Gi"] {
        let script = "$KERF run --simulate T4 --memory 8Gi --wait -- echo escaped";
        Outcome::of(&mut machine.shell(outer, script)).failed(1, &["already inside a `kerf run`"]);
    }
}

#[test]
fn memory_held_outside_kerf_is_counted() {
    let machine = Machine::new();
    let driver = machine.install_driver("A100");
    let attempt = |flags: &str| {
        Outcome::of(machine.kerf(&format!("run {flags} -- true")).env("LD_LIBRARY_PATH", &driver))
    };
    let mut outsider = machine.command(python());
    let mut outsider = Running::start(outsider.arg(TENANT).env("LD_LIBRARY_PATH", &driver));
    assert_eq!(outsider.ask("allocate 51200"), SUCCESS);

    attempt("--memory 40Gi").failed(1, &["50.29Gi outside Kerf"]);
    attempt("").failed(1, &["one whole card", "outside Kerf"]);
    let fitting = attempt("--memory 28Gi");
    assert!(fitting.status.success() && fitting.stderr.contains("simulated"), "{fitting:?}");
    outsider.finish().passed();
    attempt("--memory 79Gi").passed();
}

#[test]
fn memory_that_a_run_is_using_is_not_counted_twice() {
    let machine = Machine::new();
    let mut tenant = machine.tenant("--simulate A100 --memory 40Gi");
    assert_eq!(tenant.ask("allocate 39000"), SUCCESS);
    machine.attempt("--simulate A100 --memory 39Gi").passed();
}

#[test]
fn a_lost_card_is_named_and_the_others_still_serve() {
    let machine = Machine::new();
    let driver = machine.install_driver("T4x2");
    let attempt = |flags: &str| {
        Outcome::of(machine.kerf(&format!("run {flags} -- true")).env("LD_LIBRARY_PATH", &driver))
    };
    Outcome::of(&mut machine.kerf("simulate fault --root driver lost:0")).passed();
    attempt("").passed();
    attempt("--gpus 2").failed(1, &["card 0 is lost: it has fallen off the bus", "it has room"]);

    Outcome::of(&mut machine.kerf("simulate fault --root driver mismatch")).passed();
    attempt("").failed(1, &["differ in version"]);
}
