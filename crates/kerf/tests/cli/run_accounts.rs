//! Accounts share one book, with no root and no daemon. Run as root, these tests use two other
//! accounts; run as anyone else, they use that one account twice.

use std::{
    fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::Command,
};

use rustix::process::geteuid;

use crate::machine::{KERF, Machine, Outcome, Running, eventually};

struct Accounts {
    machine: Machine,
    uids: [u32; 2],
}

impl Accounts {
    fn new() -> Self {
        let machine = Machine::new();
        // The build directory may be closed to other accounts. `cp` writes the copy so that no
        // child of this process inherits it open for writing, which would keep it from running.
        if fs::hard_link(KERF, machine.path("kerf")).is_err() {
            Outcome::of(machine.command("cp").args([KERF, "kerf"])).passed();
        }
        let me = geteuid();
        Self { machine, uids: if me.is_root() { [61_001, 61_002] } else { [me.as_raw(); 2] } }
    }

    /// A run by an account that shares nothing of its own accord.
    fn run(&self, account: usize, flags: &str, script: &str) -> Command {
        let mut command = self.machine.command("sh");
        let line = format!("umask 077; exec ./kerf run {flags} -- sh -c \"$0\"");
        command.args(["-c", &line, script]).env("TMPDIR", self.machine.path(""));
        if geteuid().is_root() {
            command.uid(self.uids[account]).gid(self.uids[account]);
        }
        command
    }
}

#[test]
fn racing_accounts_never_overbook_a_card_and_leave_no_room_unused() {
    let accounts = Accounts::new();
    // The first round also races to make the state directory and the simulated card.
    for _ in 0..3 {
        let start = |n: usize| accounts.run(n % 2, "--simulate A100 --memory 15Gi", "echo in; cat");
        let mut runs: Vec<_> = (0..12).map(|n| Running::start(&mut start(n))).collect();
        let admitted: Vec<_> = runs.iter_mut().map(|run| run.line().is_some()).collect();
        for (run, admitted) in runs.into_iter().zip(&admitted) {
            match admitted {
                true => drop(run.finish().passed()),
                false => run.finish().failed(1, &["15Gi is needed"]),
            }
        }
        assert_eq!(admitted.iter().filter(|&&admitted| admitted).count(), 5);
    }
}

#[test]
fn accounts_share_the_simulated_card_but_no_code() {
    let accounts = Accounts::new();
    let script = "echo $CUDA_VISIBLE_DEVICES $LD_PRELOAD $LD_LIBRARY_PATH/libcuda.so.1";
    let cards = [0, 1].map(|account| {
        let said = Outcome::of(&mut accounts.run(account, "--simulate T4 --memory 1Gi", script));
        let said = said.passed();
        let (card, libraries) = said.split_once(' ').unwrap();
        for library in libraries.split(' ') {
            for path in fs::canonicalize(library).unwrap().ancestors() {
                let owner = path.metadata().unwrap().uid();
                assert!([0, accounts.uids[account]].contains(&owner), "{}", path.display());
            }
        }
        card.to_owned()
    });
    assert_eq!(cards[0], cards[1]);
}

#[test]
fn another_accounts_run_is_named_while_it_lives_and_takes_no_room_afterwards() {
    let accounts = Accounts::new();
    let mut first = Running::start(&mut accounts.run(0, "--simulate T4", "cat"));
    assert_eq!(first.ask("here"), "here");
    let attempt = || Outcome::of(&mut accounts.run(1, "--simulate T4", "true"));
    attempt().failed(1, &["'s `sh -c cat`"]);
    first.finish().passed();
    eventually("the other account gets the card", || attempt().status.success());
}
