//! The simulated `nvidia-smi`.
//!
//! Like the real one, it loads NVML by name, so a preloaded limiter changes what it shows. Only
//! `--simulator-state` goes round NVML, to the cards themselves. The crate uses `kerf-cuda`,
//! `kerf-simgpu` and `libc`.

#![allow(unsafe_code, reason = "it calls NVML")]

mod arguments;
mod nvml;
mod query;
mod table;
mod truth;

use std::io::{self, Write};
use std::process::ExitCode;

use arguments::{Arguments, Report};
use nvml::Nvml;

/// A message, and the real program's exit status for that failure.
struct Failure(u8, String);

fn main() -> ExitCode {
    let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let (status, text) = match Arguments::parse(arguments).and_then(|arguments| report(&arguments))
    {
        Ok(text) => (0, text),
        // The real program prints its errors on stdout too.
        Err(Failure(status, message)) => (status, message + "\n"),
    };
    io::stdout().write_all(text.as_bytes()).map_or(ExitCode::FAILURE, |()| status.into())
}

fn report(arguments: &Arguments) -> Result<String, Failure> {
    let read = || {
        let nvml = Nvml::load()?;
        nvml.read(arguments.ids.as_deref())
    };
    match &arguments.report {
        Report::Help => Ok(arguments::HELP.into()),
        Report::Truth => truth::json(),
        Report::Table => Ok(table::summary(&read()?)),
        Report::List => Ok(table::list(&read()?)),
        Report::Cards(fields) => query::cards(&read()?, fields, arguments.format),
        Report::Processes(fields) => query::processes(&read()?, fields, arguments.format),
    }
}
