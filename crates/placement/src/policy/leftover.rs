//! What the room left on a card is worth, given the slices that arrive.
//!
//! Filling cards with a known mix of sizes is a linear program: choose how often to use each way of
//! filling a card, so that every size is used as often as it arrives and the least is left over.
//! Softened by a temperature `T`, its solution weighs each way by `exp(-leftover / T)` times an
//! activity `a(s)` for each slice in it. Summed over all ways to fill the room `free`, that is
//!
//! ```text
//! Z(free) = exp(-free / T) + sum over sizes s of a(s) * Z(free - s)
//! ```
//!
//! and `-T ln Z(free)` is the waste to expect of that room. The activities are the program's prices:
//! a small size that many gaps wait for is dear, so a gap that only it can fill counts as waste.

/// In cards: fillings that differ by much less than this are equally good.
const TEMPERATURE: f64 = 0.015;

/// Gaps stay open after the last idle card is gone, so sizes that fill gaps get this much more use.
const LATE_SUPPLY: f64 = 0.4;

const MOST_SIZES: usize = 64;
const MOST_ROUNDS: usize = 40;

/// A slice as parts of a card, from 0 to 1, with how many such slices arrive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Size {
    pub memory: f64,
    pub compute: f64,
    pub count: f64,
}

/// The waste to expect of each amount of free memory and compute.
#[derive(Debug)]
pub(super) struct Leftover {
    grid: Grid,
    waste: Vec<f64>,
}

/// Steps of memory and of compute.
type Cell = (usize, usize);

/// A card in steps. Tables over it run row by row, one row for each step of memory.
#[derive(Clone, Copy, Debug)]
struct Grid {
    steps: Cell,
    /// What free compute counts for, against free memory; 0 where no slice asks for it.
    compute_weight: f64,
}

impl Leftover {
    /// `slices` come commonest first.
    pub fn new(slices: &[Size]) -> Self {
        let demand = |part: fn(&Size) -> f64| slices.iter().map(|s| s.count * part(s)).sum::<f64>();
        let (memory, compute) = (demand(|size| size.memory), demand(|size| size.compute));
        let compute_weight = if compute > 0.0 { compute / (memory + compute) } else { 0.0 };
        // Prices need many passes over the grid, and less precision.
        let (coarse, fine) =
            if compute > 0.0 { ((100, 100), (100, 100)) } else { ((100, 0), (1000, 0)) };
        let [coarse, grid] = [coarse, fine].map(|steps| Grid { steps, compute_weight });

        let mut sizes: Vec<Size> = Vec::new();
        let cell = |grid: Grid, size: &Size| grid.cell(size.memory, size.compute);
        for slice in slices.iter().filter(|s| cell(coarse, s).0 > 0 && cell(grid, s) != grid.steps)
        {
            match sizes.iter_mut().find(|size| cell(grid, size) == cell(grid, slice)) {
                Some(size) => size.count += slice.count,
                None => sizes.push(*slice),
            }
        }
        sizes.truncate(MOST_SIZES);
        let cells = |grid| sizes.iter().map(|size| cell(grid, size)).collect::<Vec<_>>();
        let total: f64 = sizes.iter().map(|size| size.count).sum();
        let shares: Vec<f64> = sizes.iter().map(|size| size.count / total).collect();

        let activities = coarse.activities(&cells(coarse), &shares);
        let ways = grid.sum_over_fillings(grid.endings(), &cells(grid), &activities);
        let mut waste: Vec<f64> = ways.iter().map(|ways| -TEMPERATURE * ways.ln()).collect();
        if sizes.is_empty() {
            // With no slices to go by, an idle card is worth all of itself and a used one nothing.
            waste[grid.position(grid.steps)] = 0.0;
        }
        Self { grid, waste }
    }

    /// Free memory and compute as one figure, from 0 to 1.
    pub fn free(&self, memory: f64, compute: f64) -> f64 {
        self.grid.free(memory, compute)
    }

    /// In cards. Prices are in it, so it can be below nothing or above what is free.
    pub fn waste(&self, memory: f64, compute: f64) -> f64 {
        self.waste[self.grid.position(self.grid.cell(memory, compute))]
    }
}

impl Grid {
    fn free(self, memory: f64, compute: f64) -> f64 {
        memory + self.compute_weight * (compute - memory)
    }

    /// Sizes and room are both rounded down, so whatever fits on the card fits on the grid.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "parts are 0 to 1")]
    fn cell(self, memory: f64, compute: f64) -> Cell {
        let floor = |part: f64, steps: usize| (part * steps as f64 + 1e-6) as usize;
        (floor(memory, self.steps.0), floor(compute, self.steps.1))
    }

    fn position(self, (memory, compute): Cell) -> usize {
        memory * (self.steps.1 + 1) + compute
    }

    /// For each room, the weight of leaving it empty.
    fn endings(self) -> Vec<f64> {
        let parts = |steps: usize| (0..=steps).map(move |step| step as f64 / steps.max(1) as f64);
        let rooms =
            parts(self.steps.0).flat_map(|m| parts(self.steps.1).map(move |c| self.free(m, c)));
        rooms.map(|free| (-free / TEMPERATURE).exp()).collect()
    }

    /// Adds `a(s) * table(cell - s)` to each cell, smallest first. Every size has some memory.
    fn sum_over_fillings(
        self,
        mut table: Vec<f64>,
        sizes: &[Cell],
        activities: &[f64],
    ) -> Vec<f64> {
        let width = self.steps.1 + 1;
        for row in 0..=self.steps.0 {
            let (below, from_row) = table.split_at_mut(row * width);
            for (&(memory, compute), activity) in sizes.iter().zip(activities) {
                let Some(source) = row.checked_sub(memory) else { continue };
                for (sum, ways) in from_row[compute..width].iter_mut().zip(&below[source * width..])
                {
                    *sum += activity * ways;
                }
            }
        }
        table
    }

    /// How many slices of each size a card takes on average, under these activities.
    fn uses(self, endings: &[f64], sizes: &[Cell], activities: &[f64]) -> Vec<f64> {
        let finishes = self.sum_over_fillings(endings.to_vec(), sizes, activities);
        let mut nothing = vec![0.0; endings.len()];
        nothing[0] = 1.0;
        let starts = self.sum_over_fillings(nothing, sizes, activities);
        let uses = |(&(memory, compute), activity): (&Cell, &f64)| {
            let (rows, width) = (self.steps.0 - memory, self.steps.1 + 1 - compute);
            let around = (0..=rows).map(|row| {
                let before = &starts[self.position((row, 0))..][..width];
                let after = &finishes[self.position((rows - row, 0))..][..width];
                before.iter().zip(after.iter().rev()).map(|(a, b)| a * b).sum::<f64>()
            });
            activity * around.sum::<f64>() / finishes[self.position(self.steps)]
        };
        sizes.iter().zip(activities).map(uses).collect()
    }

    /// Adjusts the activities until the sizes are used in the shares in which they arrive.
    fn activities(self, sizes: &[Cell], shares: &[f64]) -> Vec<f64> {
        let mean = |values: &[f64]| values.iter().zip(shares).map(|(v, p)| v * p).sum::<f64>();
        let activities = |logs: &[f64]| logs.iter().zip(shares).map(|(l, p)| p * l.exp()).collect();
        let endings = self.endings();
        // The logarithm of each activity over its share, and which way it should move.
        let (mut logs, mut pulls) = (vec![0.0; sizes.len()], vec![0.0; sizes.len()]);
        let (mut stride, mut least_error) = (0.5f64, f64::MAX);
        for _ in 0..MOST_ROUNDS {
            let moved = logs.iter().zip(&pulls).map(|(log, pull)| log + stride * pull);
            let mut tried: Vec<f64> = moved.collect();
            let drift = mean(&tried);
            tried.iter_mut().for_each(|log| *log -= drift);

            let tried_activities: Vec<f64> = activities(&tried);
            let uses = self.uses(&endings, sizes, &tried_activities);
            let supply =
                |(log, share): (&f64, &f64)| share * (1.0 + LATE_SUPPLY / (1.0 + log.exp()));
            let supplies: Vec<f64> = tried.iter().zip(shares).map(supply).collect();
            let scale = uses.iter().sum::<f64>() / supplies.iter().sum::<f64>();
            let gaps =
                supplies.iter().zip(&uses).map(|(supply, uses)| (supply * scale / uses).ln());
            let gaps: Vec<f64> = gaps.collect();
            let error = mean(&gaps.iter().map(|gap| gap.abs()).collect::<Vec<_>>());
            // Tiny slices come dozens to a card, which makes a full stride overshoot.
            if error.is_finite() && error / 2.0 < least_error {
                (logs, pulls) = (tried, gaps.iter().map(|gap| gap.clamp(-6.0, 6.0)).collect());
                least_error = least_error.min(error);
            } else {
                stride /= 2.0;
            }
            if error < 0.01 {
                break;
            }
        }
        activities(&logs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slices(sizes: &[(f64, f64, f64)]) -> Leftover {
        let size = |&(memory, compute, count)| Size { memory, compute, count };
        Leftover::new(&sizes.iter().map(size).collect::<Vec<_>>())
    }

    #[test]
    fn a_gap_that_no_slice_fits_is_all_waste_and_one_that_slices_fill_is_not() {
        let leftover = slices(&[(0.3, 0.0, 1.0), (0.7, 0.0, 1.0)]);
        assert!((leftover.waste(0.29, 1.0) - 0.29).abs() < 1e-6);
        assert!(leftover.waste(0.3, 1.0) < 0.1);
    }

    #[test]
    fn a_gap_is_worth_less_when_the_slice_that_fills_it_is_scarce() {
        let waste = |small| slices(&[(0.7, 0.0, 10.0), (0.3, 0.0, small)]).waste(0.3, 1.0);
        assert!(waste(2.0) > waste(40.0) + 0.1, "{} against {}", waste(2.0), waste(40.0));
    }

    #[test]
    fn free_memory_is_waste_where_no_compute_is_left_beside_it() {
        let leftover = slices(&[(0.25, 0.25, 1.0)]);
        assert!(leftover.waste(0.5, 0.1) > leftover.waste(0.5, 0.5) + 0.2);
    }

    #[test]
    fn extreme_mixes_of_sizes_give_finite_figures() {
        for counts in [(1.0, 1.0, 1.0), (1e5, 1.0, 1.0), (1.0, 1e5, 1.0), (1.0, 1.0, 1e5)] {
            let leftover =
                slices(&[(0.01, 0.0, counts.0), (0.02, 0.0, counts.1), (0.51, 0.0, counts.2)]);
            assert!(leftover.waste.iter().all(|waste| waste.abs() < 10.0), "{counts:?}");
        }
    }
}
