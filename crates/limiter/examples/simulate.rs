//! Lays out what `cargo xtask bench shares` needs from Kerf's crates.
//!
//! `simulate DIRECTORY SLICE_MILLISECONDS NOISE_PERCENT` makes the directory the driver root of
//! a machine with one card, and puts the limiter in it.

use std::error::Error;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use kerf_embedded::simulator::{self, Options};

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<_> = env::args().skip(1).collect();
    let [root, slice, noise] = args.as_slice() else {
        return Err("usage: simulate DIRECTORY SLICE_MILLISECONDS NOISE_PERCENT".into());
    };
    let (root, time_slice) = (Path::new(root), Duration::from_millis(slice.parse()?));
    let options = Options { time_slice, noise_percent: noise.parse()?, ..Options::default() };
    simulator::install(root, &"A100".parse()?, &options)?;
    Ok(fs::write(root.join("libkerf-limiter.so"), kerf_embedded::LIMITER)?)
}
