//! A run keeps its room as long as it has a process, and no longer.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::machine::{Machine, OUT_OF_MEMORY, Running, SUCCESS, eventually};

const MOST: &str = "--simulate T4 --memory 10Gi";

/// Leaves behind a process with a session of its own and none of the run's descriptors, which
/// becomes the GPU program when it is told to.
const DAEMON: &str = r#"exec $PYTHON -c "
import subprocess
subprocess.Popen(['sh', '-c', 'read go; exec \$PYTHON \$TENANT'], start_new_session=True)""#;

fn watcher(machine: &Machine) -> Option<Pid> {
    let runs = machine.path("state/runs").display().to_string();
    fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
        let command = fs::read_to_string(process.path().join("cmdline")).ok()?;
        let pid = process.file_name().to_str()?.parse().ok()?;
        command.starts_with(&format!("kerf\0watch\0{runs}")).then(|| Pid::from_raw(pid))?
    })
}

fn files_left(machine: &Machine) -> usize {
    let list = |dir| fs::read_dir(dir).unwrap().flatten().map(|entry| entry.path());
    list(machine.path("state/runs")).chain(list(machine.path("state/cards")).flat_map(list)).count()
}

#[test]
fn room_is_free_the_moment_a_command_ends() {
    let machine = Machine::new();
    for _ in 0..10 {
        machine.attempt(MOST).passed();
    }
}

#[test]
fn a_run_leaves_no_process_and_no_file() {
    let machine = Machine::new();
    let run = machine.holder(MOST);
    assert!(watcher(&machine).is_some());
    run.finish().passed();
    eventually("all is gone", || watcher(&machine).is_none() && files_left(&machine) == 0);
}

#[test]
fn a_killed_run_frees_its_room() {
    let machine = Machine::new();
    let mut run = machine.tenant(MOST);
    assert_eq!(run.ask("allocate 9000"), SUCCESS);
    run.signal(Signal::KILL);
    run.wait();
    machine.attempt(MOST).passed();
}

#[test]
fn children_keep_room_and_limit_after_the_run_and_its_watcher_are_killed() {
    let machine = Machine::new();
    let mut run = Running::start(&mut machine.shell(MOST, "$PYTHON $TENANT; exit"));
    assert_eq!(run.ask("allocate 1024"), SUCCESS);
    kill_process(watcher(&machine).unwrap(), Signal::KILL).unwrap();
    run.signal(Signal::KILL);
    run.wait();

    machine.attempt(MOST).failed(1, &["10Gi for"]);
    assert_eq!(run.ask("allocate 10240"), OUT_OF_MEMORY);
    run.finish();
    eventually("the room is free", || machine.attempt(MOST).status.success());
    eventually("a later run has cleared up", || files_left(&machine) == 0);
}

#[test]
fn a_daemon_that_closed_its_descriptors_keeps_the_room_before_it_first_uses_the_card() {
    let machine = Machine::new();
    for flags in [MOST, "--simulate T4"] {
        let mut run = Running::start(&mut machine.shell(flags, DAEMON));
        assert!(run.wait().success());
        machine.attempt(MOST).failed(1, &["`sh -c exec"]);
        run.tell("go");
        assert_eq!(run.ask("allocate 1024"), SUCCESS);
        run.finish();
        eventually("the room is free", || machine.attempt(MOST).status.success());
    }
}

#[test]
fn a_daemon_that_uses_the_card_keeps_the_room_without_any_watcher() {
    let machine = Machine::new();
    let script = format!("echo ready; read go; {DAEMON}");
    let mut run = Running::start(&mut machine.shell(MOST, &script));
    assert_eq!(run.line().unwrap(), "ready");
    kill_process(watcher(&machine).unwrap(), Signal::KILL).unwrap();
    run.tell("go\ngo");
    assert!(run.wait().success());
    assert_eq!(run.ask("allocate 1024"), SUCCESS);
    machine.attempt(MOST).failed(1, &["10Gi for"]);
}
