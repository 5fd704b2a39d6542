//! Every way of reaching the driver meets the limit, and no other look-up changes.

use std::path::Path;
use std::process::Command;

use kerf_cuda::driver::ENTRY_POINTS;
use kerf_embedded::simulator::DRIVER_VERSION;

use crate::machine::{Machine, Tenant};
use crate::{artifact, programs};

const SHARED: [&str; 2] = ["-shared", "-fPIC"];

fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

fn linked_plugin(machine: &Machine) -> String {
    text(&machine.compile("plugin", &["-shared", "-fPIC", "-DLINKED", "-l:libcuda.so.1"]))
}

fn opening_plugin(machine: &Machine) -> String {
    text(&machine.compile("plugin", &SHARED))
}

fn route(machine: &Machine, tenant: &Tenant, route: &str, what: &str) -> Command {
    let mut command = tenant.command(machine.compile("routes", &[]));
    let driver = machine.libraries().join(format!("libcuda.so.{DRIVER_VERSION}"));
    command.args([route, what]).env("DRIVER_PATH", driver);
    command
}

/// The same call must succeed with no limiter, or its refusal would prove nothing.
#[track_caller]
fn is_limited(mut command: Command) {
    let (result, said) = programs::run(&mut command);
    assert_eq!(result, "2\n", "{command:?}: {said}");
    assert!(
        said.starts_with("kerf: out of GPU memory") && said.contains("1.29Gi is in use"),
        "{said}"
    );
    assert_eq!(programs::stdout(command.env_remove("LD_PRELOAD")), "0\n");
}

#[test]
fn the_driver_is_limited_whatever_name_or_path_opens_it() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let versioned = machine.libraries().join(format!("libcuda.so.{DRIVER_VERSION}"));
    std::os::unix::fs::symlink(&versioned, tenant.path("renamed.so")).unwrap();
    for name in ["libcuda.so.1", &text(&versioned), "./renamed.so"] {
        is_limited(route(&machine, &tenant, "dlopen", name));
    }
}

#[test]
fn the_default_the_next_and_the_handed_out_definitions_are_limited() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    is_limited(route(&machine, &tenant, "proc-address", "12000"));
    is_limited(route(&machine, &tenant, "default", ""));
    is_limited(route(&machine, &tenant, "next", ""));
    is_limited(route(&machine, &tenant, "next-from-plugin", &linked_plugin(&machine)));
}

#[test]
fn a_dlsym_that_was_itself_found_by_version_is_limited() {
    let machine = Machine::new();
    is_limited(route(&machine, &machine.tenant(), "versioned-dlsym", "GLIBC_2.2.5"));
}

#[test]
fn plug_ins_are_limited_however_they_are_bound() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    for plugin in [linked_plugin(&machine), opening_plugin(&machine)] {
        for binding in ["plugin", "deep-plugin", "lazy-deep-plugin", "late-deep-plugin"] {
            is_limited(route(&machine, &tenant, binding, &plugin));
        }
        let mut early = route(&machine, &tenant, "deep-plugin", &plugin);
        early.env("WORK_IN_CONSTRUCTOR", "1");
        is_limited(early);
    }
}

#[test]
fn a_driver_in_another_namespace_is_limited() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    is_limited(route(&machine, &tenant, "dlmopen", "libcuda.so.1"));
    is_limited(route(&machine, &tenant, "dlmopen-plugin", &linked_plugin(&machine)));
}

#[test]
fn a_driver_with_versioned_symbols_and_private_addresses_is_limited() {
    let machine = Machine::new();
    let tenant = machine.tenant_of_stand_in();
    is_limited(route(&machine, &tenant, "dlvsym", "DRIVER_1"));
    is_limited(route(&machine, &tenant, "dlvsym-default", "DRIVER_1"));
    is_limited(route(&machine, &tenant, "proc-address", "12000"));
    is_limited(route(&machine, &tenant, "deep-plugin", &linked_plugin(&machine)));
}

#[test]
fn an_unknown_address_for_an_unknown_version_of_cuda_is_passed_through() {
    let machine = Machine::new();
    let tenant = machine.tenant_of_stand_in();
    assert_eq!(programs::stdout(&mut route(&machine, &tenant, "proc-address", "99000")), "0\n");
}

#[test]
fn cu_get_proc_address_gives_the_hook_of_what_the_driver_chose_at_each_version_and_flag() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let mut bases: Vec<_> =
        ENTRY_POINTS.iter().map(|entry| entry.base).chain(["cuNothing"]).collect();
    bases.dedup();
    let mut command = tenant.command(machine.compile("proc_addresses", &["-l:libcuda.so.1"]));
    let limited = programs::stdout(command.args(bases));
    let bare = programs::stdout(command.env_remove("LD_PRELOAD"));

    let hooks = artifact::exports();
    assert_eq!(limited.lines().count(), bare.lines().count());
    for (limited, bare) in limited.lines().zip(bare.lines()) {
        let is_hooked = hooks.contains(bare.split(' ').nth(3).unwrap());
        assert_eq!(limited, bare.replace("driver", if is_hooked { "hook" } else { "driver" }));
    }
    assert!(limited.contains("cuLaunchKernel@12000/2 0 hook cuLaunchKernel_ptsz 0"));
    assert!(limited.contains("cuGetProcAddress@11030/0 0 hook cuGetProcAddress 0"));
}

#[test]
fn another_preloaded_library_sees_its_calls_and_does_not_lift_the_limit() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let (ours, theirs) = (text(&machine.limiter()), text(&machine.compile("interposer", &SHARED)));
    let run = |preload: [&str; 2], way, what: &str| {
        programs::stdout(route(&machine, &tenant, way, what).env("LD_PRELOAD", preload.join(":")))
    };
    assert_eq!(run([&theirs, &ours], "dlopen", "libcuda.so.1"), "saw dlsym\n2\n");
    assert_eq!(run([&ours, &theirs], "dlopen", "libcuda.so.1"), "saw dlsym\n2\n");
    let plugin = linked_plugin(&machine);
    assert_eq!(run([&theirs, &ours], "plugin", &plugin), "saw dlsym\nsaw cuMemAlloc\n2\n");
}

fn bystander(machine: &Machine, tenant: &Tenant) -> Command {
    let plugin = machine.compile("plugin", &SHARED);
    let mut command =
        tenant.command(machine.compile("bystander", &["-rdynamic", "-Wl,-rpath,$ORIGIN"]));
    command.arg(plugin.file_name().unwrap());
    command
}

#[test]
fn a_program_that_never_uses_cuda_sees_no_difference() {
    let machine = Machine::new();
    let tenant = machine.tenant();
    let mut command = bystander(&machine, &tenant);
    // Any attempt to read the limits would now say so.
    let limited = programs::run(command.env("KERF_TENANT_DIR", "missing"));
    assert_eq!(limited, programs::run(command.env_remove("LD_PRELOAD")));
    for line in ["plain calls: program", "deep calls: plugin", "driver loaded: 0", "next twice: 1"]
    {
        assert!(limited.0.contains(line), "{}", limited.0);
    }
}

#[test]
fn using_cuda_leaves_signals_threads_and_the_umask_alone_and_invents_no_entry_point() {
    let machine = Machine::new();
    let tenant = machine.tenant_of_stand_in();
    let mut command = bystander(&machine, &tenant);
    let limited = programs::run(command.arg("with-cuda"));
    assert_eq!(limited, programs::run(command.env_remove("LD_PRELOAD")));
    assert!(limited.0.contains("what it lacks, anywhere: nothing, error"), "{}", limited.0);
}
