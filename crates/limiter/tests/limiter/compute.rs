//! Shares and limits of the card's time. A busy machine only makes programs slower, so these tests
//! check that they are slow enough, and that they end. The policy's own tests check exactness.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use kerf_ledger::paths;

use crate::machine::{LIMIT, Machine, Tenant};
use crate::programs;

fn tenant<'a>(machine: &'a Machine, share: u8, limit: u8) -> Tenant<'a> {
    let mut tenant = machine.tenant();
    tenant.cards.push(machine.grant(1, LIMIT));
    for card in &mut tenant.cards {
        (card.compute_share, card.compute_limit) = (share, limit);
    }
    tenant.publish();
    tenant
}

/// `c/launches.c`, with its scenario, the microseconds of a kernel and a count.
fn launches(machine: &Machine, tenant: &Tenant<'_>, arguments: &str) -> Command {
    let mut command = tenant.command(machine.compile("launches", &["-l:libcuda.so.1"]));
    command.args(arguments.split(' '));
    command
}

/// Returns the milliseconds that it took, and what it wrote to stderr.
fn finish(mut command: Command) -> (u64, String) {
    let (stdout, stderr) = programs::run(&mut command);
    (stdout.lines().last().unwrap().parse::<u64>().unwrap() / 1000, stderr)
}

fn start(mut command: Command) -> Child {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut ready = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut ready).unwrap();
    assert_eq!(ready, "ready\n");
    child
}

fn neighbour_file(machine: &Machine, tenant: &Tenant<'_>, name: &str) -> std::path::PathBuf {
    let directory = tenant.path(paths::CARDS_DIR).join(machine.uuid(0).to_string());
    fs::create_dir_all(&directory).unwrap();
    directory.join(name)
}

#[test]
fn a_cap_slows_every_way_of_launching() {
    let machine = Machine::new();
    // Each is at least 200 ms of work, which takes a second at the cap.
    let scenarios = [
        "queue 50 4000",
        "threads 1000 200",
        "fresh-streams 2000 100",
        "fresh-contexts 10000 20",
        "borrowed-contexts 50000 8",
        "two-cards 2000 100",
    ];
    std::thread::scope(|scope| {
        for scenario in scenarios {
            let machine = &machine;
            scope.spawn(move || {
                let (millis, stderr) = finish(launches(machine, &tenant(machine, 0, 20), scenario));
                assert!(millis > 500 && stderr.is_empty(), "{scenario}: {millis} ms, {stderr}");
            });
        }
    });
}

#[test]
fn captures_in_every_mode_survive_metering_in_their_own_thread_and_another() {
    let machine = Machine::new();
    let (_, stderr) = finish(launches(&machine, &tenant(&machine, 0, 60), "captures 500 12"));
    assert_eq!(stderr, "");
}

#[test]
fn a_child_forked_while_another_thread_launches_does_not_hang() {
    let machine = Machine::new();
    finish(launches(&machine, &tenant(&machine, 0, 60), "forks 2000 30"));
}

#[test]
fn a_running_process_follows_a_new_limit() {
    let machine = Machine::new();
    let mut tenant = tenant(&machine, 0, 1);
    // At this limit it would outlast its alarm.
    let mut child = start(launches(&machine, &tenant, "queue 1000 1500"));
    tenant.cards[0].compute_limit = 100;
    tenant.publish();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_neighbour_that_is_stopped_or_killed_holds_nobody_up() {
    let machine = Machine::new();
    // Beside a busy neighbour, this tenant's 1500 ms of work would outlast its alarm.
    let (ours, theirs) = (tenant(&machine, 0, 100), tenant(&machine, 100, 100));
    fs::hard_link(theirs.path(paths::ACTIVITY), neighbour_file(&machine, &ours, "theirs")).unwrap();
    fs::hard_link(ours.path(paths::ACTIVITY), neighbour_file(&machine, &theirs, "ours")).unwrap();
    let [mut stopped, mut killed] =
        [(); 2].map(|()| start(launches(&machine, &theirs, "queue 5000 100000")));
    let mut survivor = start(launches(&machine, &ours, "queue 1000 1500"));

    programs::run(Command::new("sh").arg("-c").arg(format!("kill -STOP {}", stopped.id())));
    killed.kill().and_then(|()| killed.wait()).unwrap();
    let status = survivor.wait();
    stopped.kill().and_then(|()| stopped.wait()).unwrap();
    assert!(status.unwrap().success());
}

#[test]
fn damaged_activity_files_neither_stop_a_tenant_nor_lift_its_cap() {
    let machine = Machine::new();
    let tenant = tenant(&machine, 0, 20);
    let garbled = [b"kerfact\x01".as_slice(), &[0xff; paths::ACTIVITY_SIZE - 8]].concat();
    fs::write(neighbour_file(&machine, &tenant, "garbled"), &garbled).unwrap();
    fs::write(neighbour_file(&machine, &tenant, "short"), &garbled[..100]).unwrap();
    fs::create_dir(neighbour_file(&machine, &tenant, "directory")).unwrap();

    for own in [Some(garbled), Some(Vec::new()), None] {
        let path = tenant.path(paths::ACTIVITY);
        own.as_ref().map_or_else(|| fs::remove_file(&path), |own| fs::write(&path, own)).unwrap();
        let (millis, stderr) = finish(launches(&machine, &tenant, "queue 1000 100"));
        assert!(millis > 250, "{millis} ms");
        assert_eq!(
            stderr.contains("held to the compute limit on its own"),
            own.is_none(),
            "{stderr}"
        );
    }
}

#[test]
fn metering_that_fails_turns_itself_off_and_says_so_once() {
    let machine = Machine::new();
    // The stand-in has no events.
    let (_, stderr) = finish(launches(&machine, &machine.tenant_of_stand_in(), "queue 1000 1500"));
    assert_eq!(stderr.matches("Metering is off").count(), 1, "{stderr}");
}
