//! What a check found.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    Failed,
    /// Measured, and not judged.
    Noted,
    NotRun,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub expected: String,
    pub seen: String,
    /// The numbers in `seen`, for programs. Each name ends in its unit.
    pub figures: BTreeMap<String, f64>,
}

impl Finding {
    fn new(verdict: Verdict, expected: impl Display, seen: impl Display) -> Self {
        let (expected, seen) = (expected.to_string(), seen.to_string());
        Self { verdict, expected, seen, figures: BTreeMap::new() }
    }

    pub fn judged(holds: bool, expected: impl Display, seen: impl Display) -> Self {
        Self::new(if holds { Verdict::Passed } else { Verdict::Failed }, expected, seen)
    }

    pub fn noted(expected: impl Display, seen: impl Display) -> Self {
        Self::new(Verdict::Noted, expected, seen)
    }

    pub fn not_run(reason: impl Display) -> Self {
        Self::new(Verdict::NotRun, "", reason)
    }

    /// For a check that crashed, hung or met an error.
    pub fn broken(error: &anyhow::Error) -> Self {
        Self::judged(false, "the check ends with a result", format_args!("{error:#}"))
    }

    /// For a check of many cases, given a description of each that went wrong.
    pub fn of_cases(cases: usize, wrong: &[String], expected: impl Display) -> Self {
        match wrong {
            [] => {
                Self::judged(cases > 0, expected, format_args!("as expected in all {cases} cases"))
            }
            _ => Self::judged(false, expected, wrong.join("; ")),
        }
    }

    /// JSON has no infinity, so a ratio to zero is left out.
    pub fn with(mut self, name: &str, figure: f64) -> Self {
        self.figures.extend(figure.is_finite().then(|| (name.to_owned(), figure)));
        self
    }
}
