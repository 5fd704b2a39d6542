//! How every benchmark reports: a table for people, then one line of JSON for programs.

use anyhow::Result;
use serde::Serialize;

/// Prints the table, then `figures` as one line of JSON.
pub fn print(header: &[&str], rows: &[Vec<String>], figures: &impl Serialize) -> Result<()> {
    println!("{}\n{}", table(header, rows), serde_json::to_string(figures)?);
    Ok(())
}

/// The middle one of some samples, of which there is at least one.
pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The first column holds names and is set to the left; the rest hold figures.
fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let header: Vec<String> = header.iter().map(ToString::to_string).collect();
    let lines = || std::iter::once(&header).chain(rows);
    let width = |column: usize| {
        lines().filter_map(|line| line.get(column)).map(|cell| cell.chars().count()).max()
    };
    let set = |(column, cell): (usize, &String)| match width(column).unwrap_or(0) {
        width if column == 0 => format!("{cell:<width$}"),
        width => format!("  {cell:>width$}"),
    };
    lines().map(|line| line.iter().enumerate().map(set).collect::<String>() + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_line_up_on_the_left_and_figures_on_the_right() {
        let rows = [vec!["launch".into(), "7".into()], vec!["free".into(), "1200".into()]];
        assert_eq!(table(&["call", "ns"], &rows), "call      ns\nlaunch     7\nfree    1200\n");
    }
}
