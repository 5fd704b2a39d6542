//! Several processes on one card.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use kerf_embedded::simulator::{Options, Pids};

use crate::machine::{CONTEXT, GIB, Machine, Process, stdout};

/// Namespaces in which the driver is where a container has it. The program is PID 1.
const CONTAINER: &[&str] = &[
    "unshare",
    "--map-root-user",
    "--mount",
    "--pid",
    "--kill-child",
    "--mount-proc",
    "sh",
    "-ec",
    "mount -t tmpfs none /run; mkdir /run/kerf-simgpu /run/lib
     mount --bind run/kerf-simgpu /run/kerf-simgpu; mount --bind usr/lib/x86_64-linux-gnu /run/lib
     mount --bind dev /dev; LD_LIBRARY_PATH=/run/lib exec \"$@\"",
    "container",
];

fn used(machine: &Machine) -> u64 {
    machine.truth()["cards"][0]["used"].as_u64().unwrap()
}

#[test]
fn one_processs_memory_is_anothers_shortage_until_it_is_killed() {
    let machine = Machine::new("V100");
    let (mut holder, mut other) = (machine.client(), machine.client());
    let allocate = "start() and error(cu.cuMemAlloc(10 * GIB))";
    assert_eq!(holder.ask(allocate), "CUDA_SUCCESS");
    assert_eq!(other.ask(allocate), "OUT_OF_MEMORY");
    drop(holder);
    assert_eq!(other.ask(allocate), "CUDA_SUCCESS");
    assert_eq!(machine.truth()["cards"][0]["peak_used"], 10 * GIB + 2 * CONTEXT);
}

#[test]
fn a_forked_child_does_not_keep_its_dead_parents_memory() {
    let machine = Machine::new("V100");
    let mut parent = machine.client();
    // The child ends when its input does.
    parent.ask("start() and (os.fork() or os._exit(len(os.read(0, 1))))");
    let _input = parent.child.stdin.take();
    drop(parent);
    assert_eq!(used(&machine), 0);
}

#[test]
fn a_neighbours_turns_show_in_event_times_and_not_in_busy_time() {
    for slice in [1, 5] {
        let options = Options { time_slice: Duration::from_millis(slice), ..Options::default() };
        let machine = Machine::with("A100", &options);
        let (mut neighbour, mut client) = (machine.client(), machine.client());
        neighbour.ask("start() and ok(spin(3_600_000 * MS))");
        let elapsed: f64 = client.ask("start() and timed(100 * MS)").parse().unwrap();
        assert!((194.0..212.0).contains(&elapsed), "{elapsed} ms with slices of {slice} ms");

        let truth = machine.truth();
        let [first, second] =
            [0, 1].map(|i| truth["processes"][i]["busy_nanoseconds"].as_u64().unwrap());
        assert_eq!(second / 1000, 100_000);
        assert_eq!(truth["cards"][0]["busy_nanoseconds"], first + second);

        drop(neighbour);
        assert_eq!(client.ask("used() and round(timed(10 * MS), 2)"), "10.0");
    }
}

#[test]
fn noise_varies_a_kernels_time_within_its_bounds() {
    let machine = Machine::with("A100", &Options { noise_percent: 20, ..Options::default() });
    let mut client = machine.client();
    client.ask("start() and (times := [timed(MS) for _ in range(30)])");
    assert_eq!(client.ask("0.79 < min(times) < 0.95 and 1.05 < max(times) < 1.21"), "True");
}

#[test]
fn processes_killed_or_stopped_at_any_moment_never_hold_up_or_mislead_the_others() {
    let machine = Machine::new("A100");
    machine.compile("13", &[]);
    let churn = || {
        let mut process = Process::start(&mut machine.program(&[], "churn"));
        process.line();
        process
    };
    let mut holder = Process::start(&mut machine.program(&[], "hold"));
    holder.line();
    let mut survivor = churn();
    let stopped: Vec<_> = (0..20)
        .map(|_| {
            let process = churn();
            stdout(Command::new("sh").arg("-c").arg(format!("kill -STOP {}", process.child.id())));
            process
        })
        .collect();
    for _ in 0..100 {
        let mut victim = churn();
        assert_eq!(victim.child.try_wait().unwrap(), None);
    }
    assert_eq!(survivor.child.try_wait().unwrap(), None);
    assert_eq!(machine.truth()["processes"].as_array().unwrap().len(), 22);
    drop((stopped, survivor));
    assert_eq!(used(&machine), CONTEXT + GIB);
}

#[test]
fn containers_share_a_card_and_are_known_outside_by_their_outer_pids() {
    for (pids, inside) in [(Pids::Host, "3000001 3000002"), (Pids::Own, "1")] {
        let machine = Machine::with("A100", &Options { pids, ..Options::default() });
        machine.compile("13", &[]);
        let mut first = Process::start(&mut machine.program(CONTAINER, "hold"));
        first.line();
        let mut second = Process::start(&mut machine.program(CONTAINER, "hold"));
        assert_eq!(second.line(), inside);

        let listed =
            stdout(&mut machine.nvidia_smi("--query-compute-apps=pid --format=csv,noheader"));
        let truth = machine.truth();
        assert_eq!(listed.lines().count(), 2);
        for (pid, process) in listed.lines().zip(truth["processes"].as_array().unwrap()) {
            let inode = |kind| fs::metadata(format!("/proc/{pid}/ns/{kind}")).unwrap().ino();
            assert_eq!(process["pid"].to_string(), pid);
            assert_eq!(process["own_pid"], 1);
            assert_eq!(process["pid_namespace"], inode("pid"));
            assert_eq!(process["mount_namespace"], inode("mnt"));
        }
        drop(first.child.stdin.take());
        first.child.wait().unwrap();
        assert_eq!(used(&machine), CONTEXT + GIB);
    }
}

#[test]
fn any_account_can_use_a_machine_that_another_installed() {
    const NOBODY: u32 = 65534;
    let machine = Machine::new("A100");
    machine.compile("13", &[]);
    for entry in fs::read_dir(machine.root().join("run/kerf-simgpu")).unwrap() {
        let entry = entry.unwrap();
        let expected = if entry.file_name() == "machine" { 0o644 } else { 0o666 };
        assert_eq!(entry.metadata().unwrap().mode() & 0o777, expected);
    }
    // Only root can become someone else. For other accounts, the modes above have to speak.
    let own = machine.root().metadata().unwrap().uid();
    let mut process =
        Process::start(machine.program(&[], "hold").uid(if own == 0 { NOBODY } else { own }));
    process.line();
    assert_eq!(used(&machine), CONTEXT + GIB);
    drop(process);
    assert_eq!(used(&machine), 0);
}
