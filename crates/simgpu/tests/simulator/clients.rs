//! What other people's programs see.

use std::fs;

use kerf_embedded::simulator::layout;

use crate::machine::{Machine, Process, headers, stdout};

#[test]
fn c_programs_of_every_release_run_with_either_default_stream() {
    for release in ["11.8", "12", "13"] {
        for flags in [&[][..], &["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]] {
            let machine = Machine::new("V100");
            machine.compile(release, flags);
            stdout(&mut machine.program(&[], "check"));
        }
    }
}

#[test]
fn the_python_bindings_get_the_per_thread_twins_when_they_ask() {
    let machine = Machine::new("T4");
    let capture = "start() and error(cu.cuStreamBeginCapture(0, cu.CUstreamCaptureMode(0)))";
    assert_eq!(machine.client().ask(capture), "STREAM_CAPTURE_UNSUPPORTED");
    let per_thread = "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM";
    assert_eq!(Process::start(machine.harness().env(per_thread, "1")).ask(capture), "CUDA_SUCCESS");
}

#[test]
fn every_function_in_nvmls_headers_resolves() {
    let machine = Machine::new("T4");
    let mut client = machine.client();
    for release in ["11.8", "12", "13"] {
        let header = fs::read_to_string(headers(release).join("nvml.h")).unwrap();
        let declared = header.split("DECLDIR nvml").skip(1);
        let names: Vec<_> = declared.filter_map(|it| it.split(['(', ' ']).next()).collect();
        assert!(names.len() > 200);
        let library = "ctypes.CDLL('libnvidia-ml.so.1')";
        let missing = format!("[n for n in {names:?} if not hasattr({library}, 'nvml' + n)]");
        assert_eq!(client.ask(&missing), "[]");
    }
}

#[test]
fn nvitop_and_nvidia_smi_show_the_cards_and_who_uses_them() {
    let machine = Machine::new("A100,T4");
    let mut client = machine.client();
    client.ask("start(1) and ok(cu.cuMemAlloc(GIB))");
    let pid = client.child.id().to_string();

    let nvitop = stdout(machine.python().args(["-m", "nvitop", "--once"]).env("PYTHONUTF8", "1"));
    for report in [nvitop, stdout(&mut machine.nvidia_smi(""))] {
        assert!(report.contains("T4 (simulated)"), "{report}");
        assert!(report.lines().any(|it| it.contains(&pid) && it.contains("1324MiB")), "{report}");
    }

    let query = |arguments| stdout(&mut machine.nvidia_smi(arguments));
    assert_eq!(
        query("--query-gpu=index,memory.total,memory.used --format=csv"),
        "index, memory.total [MiB], memory.used [MiB]\n0, 81920 MiB, 0 MiB\n1, 16384 MiB, 1324 MiB\n"
    );
    assert_eq!(
        query("--query-compute-apps=pid,used_memory --format=csv,noheader,nounits"),
        format!("{pid}, 1324\n")
    );
    let uuid = machine.truth()["cards"][1]["uuid"].as_str().unwrap().to_owned();
    assert_eq!(query("-L -i 1"), format!("GPU 1: Tesla T4 (simulated) (UUID: {uuid})\n"));
}

#[test]
fn nvidia_smi_names_what_it_does_not_understand() {
    let machine = Machine::new("T4");
    for (arguments, cause) in [
        ("--query-gpu=colour --format=csv", "\"colour\" is not a valid field"),
        ("--query-gpu=name", "needs --format=csv"),
        ("topo", "topo is not simulated"),
    ] {
        let output = machine.nvidia_smi(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stdout).contains(cause), "{output:?}");
    }
}

#[test]
fn cuda_visible_devices_selects_cards_for_cuda_and_not_for_nvml() {
    let machine = Machine::new("V100,T4,L40S");
    let uuid = machine.truth()["cards"][1]["uuid"].as_str().unwrap().to_owned();
    // Attribute 16 counts multiprocessors, which tells the three apart.
    let seen = "error(cu.cuInit(0)), card() and nvml.nvmlDeviceGetCount(), \
                [ok(cu.cuDeviceGetAttribute(cu.CUdevice_attribute(16), i)) \
                for i in range(cu.cuDeviceGetCount()[1] or 0)]";
    for (list, expected) in [
        ("2,0", "('CUDA_SUCCESS', 3, [142, 80])"),
        (&format!("{},7,0", &uuid[..12]), "('CUDA_SUCCESS', 3, [40])"),
        ("", "('NO_DEVICE', 3, [])"),
    ] {
        let mut client = Process::start(machine.harness().env("CUDA_VISIBLE_DEVICES", list));
        assert_eq!(client.ask(seen), expected, "{list}");
    }
}

#[test]
fn a_card_is_seen_only_with_its_device_file_and_cuda_needs_uvm_and_the_companion() {
    let machine = Machine::new("V100,T4");
    let remove = |path: &str| fs::remove_file(machine.root().join(path)).unwrap();
    remove("dev/nvidia0");
    remove(&format!("{}/libnvidia-ptxjitcompiler.so.1", layout::LIBRARIES));
    let mut client = machine.client();
    assert_eq!(
        client.ask("nvml.nvmlDeviceGetMinorNumber(card(0)), nvml.nvmlDeviceGetCount()"),
        "(1, 1)"
    );
    assert_eq!(client.ask("start() and error(cu.cuModuleLoadData(PTX))"), "JIT_COMPILER_NOT_FOUND");
    assert_eq!(client.ask("ok(cu.cuDeviceGetCount()), used(0) // MIB"), "(1, 300)");

    let starts = "error(cu.cuInit(0)), nvml_error(nvml.nvmlInit)";
    remove(layout::UVM_DEVICE);
    assert_eq!(machine.client().ask(starts), "('UNKNOWN', None)");
    remove(layout::CONTROL_DEVICE);
    assert_eq!(machine.client().ask(starts), "('NO_DEVICE', 'Driver Not Loaded')");
}

#[test]
fn nvml_tells_how_cards_are_wired() {
    let machine = Machine::new("A100x4,H100x2,T4x2");
    let mut client = machine.client();
    let levels = "[nvml.nvmlDeviceGetTopologyCommonAncestor(card(0), card(i)) for i in (1, 2, 4)]";
    assert_eq!(client.ask(levels), "[10, 40, 50]");
    assert_eq!(client.ask("[nvml.nvmlDeviceGetNumaNodeId(card(i)) for i in (3, 4)]"), "[0, 1]");
    let far_end = "nvml.nvmlDeviceGetNvLinkRemotePciInfo(card(2), 11).busId";
    assert_eq!(client.ask(far_end), client.ask("nvml.nvmlDeviceGetPciInfo(card(3)).busId"));
    assert_eq!(client.ask("nvml.nvmlDeviceGetNvLinkRemoteDeviceType(card(4), 17)"), "2");
    assert_eq!(
        client.ask("nvml_error(nvml.nvmlDeviceGetNvLinkState, card(6), 0)"),
        "Not Supported"
    );
}

#[test]
fn what_is_not_simulated_says_so_once() {
    let machine = Machine::new("T4");
    let script = machine.root().join("script");
    let table = "error(cu.cuGetExportTable(cu.CUuuid()))\n";
    let launch = "start() and [ok(cu.cuLaunchKernel(k, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)) \
                  for k in [kernel(b'deep')] * 2]\n";
    fs::write(&script, [table, table, launch].concat()).unwrap();
    let output = machine.harness().stdin(fs::File::open(script).unwrap()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "NOT_SUPPORTED\nNOT_SUPPORTED\n[(), ()]\n");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(stderr.matches("NVIDIA's runtime library").count(), 1, "{stderr}");
    assert_eq!(stderr.matches("\"deep\" takes 100 µs and computes nothing").count(), 1, "{stderr}");
}
