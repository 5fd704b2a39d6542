//! What the shared object asks of a process, and what it gives.

use std::collections::BTreeSet;
use std::process::Command;

use kerf_cuda::driver::ENTRY_POINTS;

use crate::programs;

fn inspect(tool: &str, args: &[&str]) -> String {
    let library = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&library, kerf_embedded::LIMITER).unwrap();
    programs::stdout(Command::new(tool).args(args).arg(library.path()).env("LC_ALL", "C"))
}

fn symbols(which: &str) -> BTreeSet<String> {
    let listing = inspect("nm", &["--dynamic", "--with-symbol-versions", which]);
    listing.lines().filter_map(|line| line.split(' ').next_back()).map(String::from).collect()
}

pub fn exports() -> BTreeSet<String> {
    symbols("--defined-only")
}

#[test]
fn it_needs_no_more_than_glibc_2_17() {
    let imports = symbols("--undefined-only");
    assert!(!imports.is_empty());
    for import in imports {
        let version = import.split_once("@GLIBC_").unwrap_or_else(|| panic!("{import}")).1;
        let version: Vec<u32> = version.split('.').map(|part| part.parse().unwrap()).collect();
        assert!(version <= vec![2, 17], "{import}");
    }
    let dynamic = inspect("readelf", &["--dynamic"]);
    let needed = dynamic.lines().filter_map(|line| line.split_once("Shared library: "));
    assert_eq!(needed.map(|(_, name)| name).collect::<Vec<_>>(), ["[libc.so.6]", "[libdl.so.2]"]);
    // Packed relocations would need glibc 2.36, and no symbol's version would show it.
    assert!(!dynamic.contains("RELR"), "{dynamic}");
}

#[test]
fn it_exports_only_hooks() {
    let is_cuda = |name: &str| ENTRY_POINTS.iter().any(|entry| entry.symbol.to_str() == Ok(name));
    let others: Vec<_> = exports().into_iter().filter(|name| !is_cuda(name)).collect();
    assert_eq!(
        others,
        [
            "dlmopen",
            "dlopen",
            "dlsym",
            "dlvsym",
            "nvmlDeviceGetComputeRunningProcesses",
            "nvmlDeviceGetComputeRunningProcesses_v2",
            "nvmlDeviceGetComputeRunningProcesses_v3",
            "nvmlDeviceGetMemoryInfo",
            "nvmlDeviceGetMemoryInfo_v2",
        ]
    );
}

#[test]
fn it_runs_nothing_when_it_is_loaded_and_takes_no_thread_storage() {
    let layout = inspect("readelf", &["--dynamic", "--program-headers", "--wide"]);
    for unwanted in ["INIT", "FINI", "TLS", "RWE"] {
        assert!(!layout.contains(unwanted), "{layout}");
    }
}

#[test]
fn it_holds_no_path_to_a_panic() {
    let holds =
        |text: &str| kerf_embedded::LIMITER.windows(text.len()).any(|w| w == text.as_bytes());
    assert!(holds("out of GPU memory"));
    assert!(
        !holds("the limiter panicked"),
        "the panic handler is reachable: look for indexing, slicing, division or unwrapping"
    );
}
