//! Threads, processes, forks and kills, all at the worst moment. See `c/races.c`.

use crate::machine::{CONTEXT, LIMIT, Machine, Tenant};
use crate::programs;

fn run(machine: &Machine, tenant: &Tenant, args: [&str; 3]) -> String {
    programs::stdout(tenant.command(machine.compile("races", &["-l:libcuda.so.1"])).args(args))
}

#[test]
fn racing_threads_and_processes_fill_the_limit_and_never_pass_it() {
    let machine = Machine::new();
    let pieces = (LIMIT - 3 * CONTEXT) / 512 * 512;
    assert_eq!(
        run(&machine, &machine.tenant(), ["race", "512", "300"]),
        format!("{pieces} {pieces}\n")
    );
    assert_eq!(machine.used_and_peak().1, 3 * CONTEXT + pieces);
}

#[test]
fn only_one_racer_at_a_time_gets_the_last_room_on_a_driver_that_takes_no_time() {
    let machine = Machine::new();
    let tenant = machine.tenant_of_stand_in();
    assert_eq!(run(&machine, &tenant, ["race", "2048", "20000"]), "2048 2048\n");
}

#[test]
fn ten_thousand_kills_at_random_moments_leave_no_hang_and_no_lost_byte() {
    let machine = Machine::new();
    let tenant = machine.tenant_of_stand_in();
    assert_eq!(run(&machine, &tenant, ["kill", "64", "10000"]), format!("{}\n", LIMIT - CONTEXT));
}

#[test]
fn a_child_that_is_forked_while_another_thread_allocates_can_allocate() {
    let machine = Machine::new();
    assert_eq!(run(&machine, &machine.tenant_of_stand_in(), ["fork", "64", "200"]), "done\n");
}
