//! The command behaves as if it had been started directly.

use std::{fs, os::unix::process::ExitStatusExt};

use rustix::process::Signal;

use crate::machine::{KERF, Machine, Outcome, Running, python};

const SLICE: &str = "--simulate A100 --memory 4Gi";

#[test]
fn kerf_adds_nothing_to_stdout_and_says_once_that_the_card_is_simulated() {
    let outcome = Outcome::of(&mut Machine::new().shell(SLICE, "$PYTHON $TENANT total"));
    assert_eq!(outcome.stdout, "4096\n");
    assert!(
        outcome.stderr.lines().count() == 1 && outcome.stderr.contains("simulated"),
        "{outcome:?}"
    );
}

#[test]
fn the_exit_status_is_the_commands() {
    Outcome::of(&mut Machine::new().shell(SLICE, "exit 42")).failed(42, &[]);
}

#[test]
fn a_command_that_dies_of_a_signal_is_seen_to() {
    let machine = Machine::new();
    let mut run = machine.holder(SLICE);
    run.signal(Signal::TERM);
    assert_eq!(run.wait().signal(), Some(Signal::TERM.as_raw()));
}

#[test]
fn signals_reach_the_commands_handlers() {
    let machine = Machine::new();
    let program = "import signal\n\
        caught = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}\n\
        signal.pthread_sigmask(signal.SIG_BLOCK, caught)\n\
        print('ready', flush=True)\n\
        while True: print(signal.sigwait(caught).name, flush=True)";
    let mut command = machine.kerf(&format!("run {SLICE} --"));
    let mut run = Running::start(command.arg(python()).args(["-c", program]));
    assert_eq!(run.line().unwrap(), "ready");
    let signals = [Signal::INT, Signal::HUP, Signal::USR1, Signal::TERM];
    for (signal, name) in signals.into_iter().zip(["SIGINT", "SIGHUP", "SIGUSR1", "SIGTERM"]) {
        run.signal(signal);
        assert_eq!(run.line().unwrap(), name);
    }
}

#[test]
fn the_command_has_the_terminal_and_gets_ctrl_c_once() {
    let machine = Machine::new();
    let inner = "import os, signal\n\
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})\n\
        print('foreground', os.tcgetpgrp(0) == os.getpgrp(), flush=True)\n\
        signal.sigwait({signal.SIGINT})\n\
        print('interrupted', flush=True)\n\
        input()\n\
        print('again', signal.SIGINT in signal.sigpending(), flush=True)";
    let terminal = "import os, pty, sys\n\
        pid, fd = pty.fork()\n\
        if pid == 0: os.execv(sys.argv[1], sys.argv[1:])\n\
        screen = open(fd)\n\
        def expect(word): print(next(line for line in screen if word in line).strip())\n\
        expect('foreground'); os.write(fd, b'\\x03')\n\
        expect('interrupted'); os.write(fd, b'\\n')\n\
        expect('again')";
    let mut command = machine.command(python());
    command.args(["-c", terminal, KERF, "run"]).args(SLICE.split(' ')).arg("--");
    let screen = Outcome::of(command.arg(python()).args(["-c", inner])).passed();
    assert!(screen.contains("foreground True") && screen.contains("again False"), "{screen}");
}

#[test]
fn the_command_finds_no_child_that_it_did_not_start() {
    let script = r#"exec $PYTHON -c "import os; os.wait()""#;
    Outcome::of(&mut Machine::new().shell(SLICE, script)).failed(1, &["ChildProcessError"]);
}

#[test]
fn a_command_that_cannot_start_ends_as_in_a_shell_and_keeps_no_room() {
    let machine = Machine::new();
    fs::write(machine.path("notes"), "").unwrap();
    let attempt = |program| Outcome::of(&mut machine.kerf(&format!("run --simulate T4 {program}")));
    attempt("no-such-program").failed(127, &["cannot run no-such-program"]);
    attempt("./notes").failed(126, &["cannot run ./notes", "Permission denied"]);
    attempt("true").passed();
}

#[test]
fn the_users_preloads_and_library_path_are_kept() {
    let machine = Machine::new();
    let mut command = machine.shell(SLICE, "echo $LD_PRELOAD $LD_LIBRARY_PATH");
    let said = Outcome::of(command.env("LD_PRELOAD", "libm.so.6").env("LD_LIBRARY_PATH", "/mine"));
    let said = said.passed();
    assert!(said.starts_with("libm.so.6:/") && said.ends_with(":/mine"), "{said}");
}

#[test]
fn cards_are_named_by_uuid_within_those_that_the_user_left_visible() {
    let machine = Machine::new();
    let cards = |flags: &str, visible: Option<&str>| {
        let mut command =
            machine.shell(&format!("--simulate T4x3 {flags}"), "echo $CUDA_VISIBLE_DEVICES");
        Outcome::of(command.envs(visible.map(|list| ("CUDA_VISIBLE_DEVICES", list))))
    };
    let all = cards("--gpus 3", None).passed();
    let [first, second, third] = all.split(',').collect::<Vec<_>>()[..] else { panic!("{all}") };
    assert!(first.starts_with("GPU-"), "{all}");

    assert_eq!(cards("--gpu 2 --gpu 0", None).passed(), format!("{third},{first}"));
    assert_eq!(cards(&format!("--gpu {}", &second[..16]), None).passed(), second);
    assert_eq!(cards("", Some("2")).passed(), third);
    assert_eq!(
        cards("--gpus 2", Some(&format!("{third},1"))).passed(),
        format!("{third},{second}")
    );
    cards("--gpu 0", Some("1,2")).failed(1, &["CUDA_VISIBLE_DEVICES hides card 0"]);
    cards("--gpus 2", Some("1")).failed(1, &["CUDA_VISIBLE_DEVICES leaves only 1"]);
    cards("", Some("")).failed(1, &["hides every card"]);
    cards("--gpu 7", None).failed(1, &["there is no card \"7\"", third]);
    cards("--gpu 1,1", None).failed(1, &["card 1 is named twice"]);
}

#[test]
fn slices_gather_on_one_card_so_that_another_stays_whole() {
    let machine = Machine::new();
    let _first = machine.holder("--simulate T4x2 --gpu 1 --memory 1Gi");
    let _second = machine.holder("--simulate T4x2 --memory 1Gi");
    machine.attempt("--simulate T4x2").passed();
}

#[test]
fn a_state_directory_whose_name_the_loader_would_split_still_limits() {
    let machine = Machine::new();
    let mut command = machine.shell(SLICE, "$PYTHON $TENANT total");
    command.env("KERF_STATE_DIR", "my state: 1").env("TMPDIR", machine.path(""));
    assert_eq!(Outcome::of(&mut command).passed(), "4096");
}
