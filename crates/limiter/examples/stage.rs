//! Lays out what `cargo xtask bench limiter` needs from Kerf's crates.
//!
//! `stage DIRECTORY UUID BYTES PERCENT` writes the limiter, a tenant with that memory and that cap on
//! that card, and the names of the driver's entry points.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use kerf_cuda::driver::ENTRY_POINTS;
use kerf_ledger::limits::{CardLimits, Limits, Priority};
use kerf_ledger::{paths, usage};

const TENANT: &str = "bench";

macro_rules! names {
    ($($family:ident $symbol:ident $args:tt;)*) => { [$(stringify!($symbol)),*] };
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<_> = env::args().skip(1).collect();
    let [dir, uuid, bytes, percent] = args.as_slice() else {
        return Err("usage: stage DIRECTORY UUID BYTES PERCENT".into());
    };
    let dir = Path::new(dir);
    fs::write(dir.join("libkerf-limiter.so"), kerf_embedded::LIMITER)?;

    let percent = percent.parse()?;
    let card = CardLimits::new(uuid.parse()?, bytes.parse()?);
    let card = CardLimits { compute_share: percent, compute_limit: percent, ..card };
    let neighbours = dir.join(paths::CARDS_DIR).join(uuid);
    for directory in [&dir.join(paths::LIMITS_DIR), &dir.join(paths::USAGE_DIR), &neighbours] {
        fs::create_dir_all(directory)?;
    }
    let limits = Limits::new(TENANT, 1, Priority::Normal, &[card])?;
    fs::write(dir.join(paths::LIMITS), limits.to_string())?;
    fs::write(dir.join(paths::USAGE), usage::initial().collect::<Vec<_>>())?;
    fs::write(dir.join(paths::ACTIVITY), [0; paths::ACTIVITY_SIZE])?;
    fs::hard_link(dir.join(paths::ACTIVITY), neighbours.join(TENANT))?;

    let cuda = ENTRY_POINTS.iter().map(|entry| entry.symbol.to_string_lossy() + "\n");
    fs::write(dir.join("cuda.names"), cuda.collect::<String>())?;
    fs::write(dir.join("nvml.names"), kerf_cuda::nvml_entry_points!(names).join("\n"))?;
    Ok(())
}
