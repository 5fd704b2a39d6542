//! One limit for all a tenant's processes, as they come and go and as the limits change.

use std::fs;

use kerf_ledger::paths;
use kerf_ledger::usage::Snapshot;

use crate::machine::{CONTEXT, LIMIT, MIB, Machine};
use crate::programs;
use crate::workload::Workload;

#[test]
fn cuda_and_nvml_show_the_limit_as_the_card_and_the_tenant_as_its_only_user() {
    let machine = Machine::new();
    let (tenant, other) = (machine.tenant(), machine.tenant());
    let (mut first, mut second, mut stranger) =
        (tenant.started(), tenant.started(), other.started());
    first.does("take linear 1000");
    stranger.does("take linear 3000");

    assert_eq!([second.ask("cuda total"), second.ask("nvml total 0")], [LIMIT; 2]);
    assert_eq!([second.used(), second.ask("nvml used 0")], [2 * CONTEXT + 1000; 2]);
    assert_eq!(second.ask("nvml processes 0"), 2);
    assert_eq!([first.ask("nvml own 0"), second.ask("nvml own 0")], [CONTEXT + 1000, CONTEXT]);
}

#[test]
fn memory_comes_back_when_its_process_is_killed() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let (mut first, mut second) = (tenant.started(), tenant.started());
    first.does("take linear 3000");
    second.is_refused("take linear 3000");
    first.kill();
    second.does("take linear 3000");
    second.kill();
    assert_eq!(tenant.started().used(), CONTEXT);
}

#[test]
fn a_forked_child_neither_ends_its_parents_charge_nor_prolongs_it() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let (mut parent, mut sibling) = (tenant.started(), tenant.started());
    parent.does("take linear 3000");
    parent.does("fork");
    assert_eq!(sibling.used(), 2 * CONTEXT + 3000);
    parent.kill();
    assert_eq!(sibling.used(), CONTEXT);
}

#[test]
fn exec_gives_everything_back_and_the_new_program_is_limited() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let mut process = tenant.started();
    process.does("take linear 3000");
    process.does("exec");
    process.does("start 0");
    assert_eq!(process.used(), CONTEXT);
    process.is_refused("take linear 4000");
}

#[test]
fn the_host_reads_from_the_usage_file_what_is_charged() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let (mut first, _second) = (tenant.started(), tenant.started());
    first.does("take linear 1000");
    let bytes = fs::read(tenant.path(paths::USAGE)).unwrap();
    let snapshot = Snapshot::parse(&bytes).unwrap();
    assert_eq!(snapshot.used(machine.uuid(0), |_| true), (2 * CONTEXT + 1000) * MIB);
    assert_eq!(snapshot.used(machine.uuid(0), |slot| slot.lock_offset() == 1), CONTEXT * MIB);
}

#[test]
fn cards_are_told_apart_by_uuid_whatever_cuda_calls_them() {
    let machine = Machine::new();
    let mut tenant = machine.tenant();
    tenant.cards.push(machine.grant(1, 1024));
    tenant.publish();
    let mut command = tenant.command(Workload::program(&machine));
    command.env("CUDA_VISIBLE_DEVICES", "1,0");
    let mut process = Workload::spawn(command);

    process.does("start 0");
    assert_eq!(process.ask("cuda total"), 1024);
    process.is_refused("take linear 2000");
    process.does("start 1");
    process.does("take linear 2000");
    assert_eq!([process.ask("nvml used 0"), process.ask("nvml used 1")], [CONTEXT + 2000, CONTEXT]);
}

#[test]
fn a_card_that_is_not_granted_is_shown_as_it_is_and_cannot_be_used() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let mut process = tenant.started();
    assert_eq!(process.ask("nvml total 1"), 81920);
    process.is_refused("start 1");
    for way in ["physical", "pool", "graph"] {
        process.is_refused(&format!("take {way} 64"));
    }
    assert_eq!(process.ask("nvml used 1"), 0);
    assert!(process.stderr().contains(&format!("{}: that card is not granted", machine.uuid(1))));
}

#[test]
fn a_larger_limit_holds_at_once_and_a_smaller_one_promptly() {
    let machine = Machine::new();
    let mut tenant = machine.tenant();
    let mut process = tenant.started();
    process.is_refused("take linear 6000");

    tenant.cards[0].memory = 8192 * MIB;
    tenant.publish();
    process.does("take linear 6000");

    tenant.cards[0].memory = 1024 * MIB;
    tenant.publish();
    process.asks_until("cuda total", |total, _| total == 1024);
    assert_eq!(process.used(), 1024);
    process.is_refused("take linear 2");
    process.does("give linear");
    process.does("take linear 700");
}

#[test]
fn a_card_can_be_granted_to_a_running_process_and_taken_away() {
    let machine = Machine::new();
    let mut tenant = machine.tenant();
    let mut process = tenant.started();
    process.does("take linear 1000");

    tenant.cards = vec![machine.grant(1, 1024)];
    tenant.publish();
    process.asks_until("nvml total 1", |total, _| total == 1024);
    process.does("give linear");
    process.is_refused("take linear 2");
    process.does("start 1");

    tenant.cards.push(machine.grant(0, LIMIT));
    tenant.publish();
    process.asks_until("nvml total 0", |total, _| total == LIMIT);
    assert_eq!([process.ask("nvml used 0"), process.ask("nvml used 1")], [CONTEXT; 2]);
}

#[test]
fn surplus_that_the_host_found_counts_as_used() {
    let machine = Machine::new();
    let mut tenant = machine.tenant();
    let mut process = tenant.started();
    tenant.cards[0].surplus = 3000 * MIB;
    tenant.publish();
    process.asks_until("cuda used", |used, _| used == CONTEXT + 3000);
    assert_eq!(process.ask("cuda total"), LIMIT);
    process.is_refused("take linear 1000");
    process.does("take linear 796");
}

#[test]
fn no_variable_lifts_a_containers_limits() {
    let machine = Machine::new();
    let (container, mut forged) = (machine.tenant(), machine.tenant());
    forged.cards[0].memory *= 10;
    forged.publish();

    // The mounts exist only in namespaces of the test's own.
    let script = r#"mount -t tmpfs none /run && ln -s "$1" /run/kerf &&
        printf 'start 0\ncuda total\n' | "$0""#;
    let mut command = forged.command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]);
    command.arg(Workload::program(&machine)).arg(container.directory.path());
    assert_eq!(programs::stdout(&mut command), format!("0\n{LIMIT}\n"));
}
