//! The no-op driver, the program that calls it, and the ways to start that program.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::LIVE;
use crate::process::Run;
use crate::workspace;

/// What both limiters are held to.
pub const MEMORY: u64 = 4 << 30;
const COMPUTE_PERCENT: u8 = 50;

/// The card's, as `cuda.c` gives it.
const UUID: &str = "GPU-11111111-1111-1111-1111-111111111111";

pub struct Rig(TempDir);

impl Rig {
    pub fn build() -> Result<Self> {
        let rig = Self(tempfile::tempdir()?);
        workspace::cargo()
            .args(["run", "--quiet", "--locked", "--package=kerf-limiter", "--example=stage", "--"])
            .arg(rig.0.path())
            .args([UUID, &MEMORY.to_string(), &COMPUTE_PERCENT.to_string()])
            .run()?;

        rig.library("cuda", include_str!("cuda.c"), "libcuda.so.1", "driver_calls++;")?;
        rig.library("nvml", include_str!("nvml.c"), "libnvidia-ml.so.1", "")?;
        fs::write(rig.path("calls.c"), include_str!("calls.c"))?;
        let live = LIVE.map(|count| count.to_string()).join(",");
        rig.cc()
            .args(["calls.c", "libcuda.so.1", "-o", "calls", &format!("-DLIVE={live}")])
            .run()?;
        Ok(rig)
    }

    pub fn bare(&self) -> Command {
        let mut calls = Command::new(self.path("calls"));
        calls.env_clear().env("LD_LIBRARY_PATH", self.0.path());
        calls
    }

    pub fn under_kerf(&self) -> Command {
        let mut calls = self.bare();
        calls.env("LD_PRELOAD", self.path("libkerf-limiter.so"));
        calls.env("KERF_TENANT_DIR", self.0.path());
        calls
    }

    /// The settings are HAMi-core's, which other limiters copy.
    pub fn under_peer(&self, library: &Path) -> Command {
        let mut calls = self.bare();
        calls.env("LD_PRELOAD", library).env("CUDA_REDIRECT", library);
        calls.env("CUDA_DEVICE_MEMORY_LIMIT", format!("{}m", MEMORY >> 20));
        calls.env("CUDA_DEVICE_SM_LIMIT", COMPUTE_PERCENT.to_string());
        calls.env("GPU_CORE_UTILIZATION_POLICY", "force");
        calls.env("CUDA_DEVICE_MEMORY_SHARED_CACHE", self.path("peer.cache"));
        calls.env("LIBCUDA_LOG_LEVEL", "0");
        calls
    }

    /// Builds `source`, with a function that does `nothing` for each entry point that it lacks.
    fn library(&self, name: &str, source: &str, soname: &str, nothing: &str) -> Result<()> {
        let mut rest = String::from("extern unsigned long driver_calls;\n");
        for symbol in fs::read_to_string(self.path(&format!("{name}.names")))?.lines() {
            writeln!(rest, "__attribute__((weak)) int {symbol}(void) {{ {nothing} return 0; }}")?;
        }
        fs::write(self.path("given.c"), source)?;
        fs::write(self.path("rest.c"), rest)?;
        self.cc()
            .args(["-shared", "-fPIC", "given.c", "rest.c", "-o", soname])
            .args([
                format!("-Wl,-soname,{soname},-Bsymbolic-functions"),
                format!("-DUUID=\"{UUID}\""),
            ])
            .run()
    }

    fn cc(&self) -> Command {
        let mut cc = Command::new("cc");
        cc.current_dir(self.0.path()).args(["-O2", "-Wall", "-Wextra", "-Werror"]);
        cc
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}
