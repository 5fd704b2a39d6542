//! How much of a partly used card is expected to stay empty for good.
//!
//! Slices of the sizes seen keep arriving, and a card takes those that leave it better off. With
//! `p(s)` the share of pods of size `s`, and `e` the chance that no more come:
//!
//! ```text
//! W(free) = (e * free + sum of p(s) * W(free - s)) / (e + sum of p(s))
//! ```
//!
//! where the sums run over the sizes that fit and lower `W`.

/// The chance that no more pods come, against 1 for all pods.
const END: f64 = 0.01;

/// Only the commonest sizes count.
const MOST_SIZES: usize = 96;

/// A slice as parts of a card, from 0 to 1, with its share of all pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Size {
    pub memory: f64,
    pub compute: f64,
    pub share: f64,
}

/// `W` on a grid of free memory and free compute.
#[derive(Debug)]
pub(super) struct Leftover {
    /// What free compute counts for, against free memory; 0 where no slice asks for it.
    compute_weight: f64,
    memory_steps: usize,
    compute_steps: usize,
    waste: Vec<f64>,
}

impl Leftover {
    /// `slices` come commonest first; `whole` is the share of pods that take a card to themselves.
    pub fn new(slices: &[Size], whole: f64) -> Self {
        let demand = |part: fn(&Size) -> f64| slices.iter().map(|s| s.share * part(s)).sum::<f64>();
        let (memory, compute) = (demand(|size| size.memory), demand(|size| size.compute));
        let compute_weight = if compute > 0.0 { compute / (memory + compute) } else { 0.0 };
        let (memory_steps, compute_steps) = if compute > 0.0 { (100, 100) } else { (1000, 0) };
        let mut table = Self { compute_weight, memory_steps, compute_steps, waste: Vec::new() };

        let mut sizes: Vec<((usize, usize), f64)> = Vec::new();
        let whole = Size { memory: 1.0, compute: 1.0, share: whole };
        for size in std::iter::once(&whole).chain(slices) {
            let cell = table.cell(size.memory, size.compute);
            match sizes.iter_mut().find(|(known, _)| *known == cell) {
                Some((_, share)) => *share += size.share,
                None if cell != (0, 0) => sizes.push((cell, size.share)),
                None => {}
            }
        }
        sizes.truncate(MOST_SIZES);

        let mut outcomes = Vec::new();
        for memory in 0..=memory_steps {
            for compute in 0..=compute_steps {
                let fitting = sizes.iter().filter(|((m, c), _)| *m <= memory && *c <= compute);
                outcomes.clear();
                outcomes
                    .extend(fitting.map(|((m, c), p)| (table.at((memory - m, compute - c)), *p)));
                let part = |steps, of: usize| steps as f64 / of.max(1) as f64;
                let free = table.free(part(memory, memory_steps), part(compute, compute_steps));
                table.waste.push(settle(free, &outcomes));
            }
        }
        table
    }

    /// Free memory and compute as one figure, from 0 to 1.
    pub fn free(&self, memory: f64, compute: f64) -> f64 {
        memory + self.compute_weight * (compute - memory)
    }

    /// The part of a card with this much free that is expected to stay empty.
    pub fn waste(&self, memory: f64, compute: f64) -> f64 {
        self.at(self.cell(memory, compute))
    }

    /// Sizes and room are both rounded down, so whatever fits on the card fits on the grid.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "parts are 0 to 1")]
    fn cell(&self, memory: f64, compute: f64) -> (usize, usize) {
        let floor = |part: f64, steps: usize| (part * steps as f64 + 1e-6) as usize;
        (floor(memory, self.memory_steps), floor(compute, self.compute_steps))
    }

    fn at(&self, (memory, compute): (usize, usize)) -> f64 {
        self.waste[memory * (self.compute_steps + 1) + compute]
    }
}

/// Solves the equation for one cell. Each round drops the outcomes that are worse than waiting.
fn settle(free: f64, outcomes: &[(f64, f64)]) -> f64 {
    let mut waste = free;
    loop {
        let worth_taking = outcomes.iter().filter(|(after, _)| *after < waste);
        let (sum, weight) = worth_taking
            .fold((END * free, END), |(sum, weight), (after, p)| (sum + p * after, weight + p));
        if sum / weight > waste - 1e-9 {
            return waste;
        }
        waste = sum / weight;
    }
}
