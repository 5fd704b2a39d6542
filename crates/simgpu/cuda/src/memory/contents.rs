//! The bytes of device memory, kept as runs, so that filling or copying 80 GiB costs nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use kerf_simgpu::ffi::size;

/// `data`, repeated as often as it takes, from `skip` bytes in.
#[derive(Clone)]
struct Run {
    data: Arc<[u8]>,
    skip: u64,
    bytes: u64,
}

/// Runs by offset. There are no gaps.
#[derive(Clone, Default)]
pub struct Contents(BTreeMap<u64, Run>);

impl From<&[u8]> for Contents {
    fn from(data: &[u8]) -> Self {
        Self::repeating(data, data.len() as u64)
    }
}

impl Contents {
    pub fn repeating(pattern: &[u8], bytes: u64) -> Self {
        let run = (bytes > 0).then(|| (0, Run { data: pattern.into(), skip: 0, bytes }));
        Self(run.into_iter().collect())
    }

    pub fn len(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(start, run)| start + run.bytes)
    }

    pub fn slice(&self, offset: u64, bytes: u64) -> Self {
        let end = offset + bytes;
        let first = self.0.range(..=offset).next_back().map_or(offset, |(start, _)| *start);
        let runs = self.0.range(first..end).map(|(&start, run)| {
            let (from, to) = (start.max(offset), end.min(start + run.bytes));
            let skip = run.skip + (from - start);
            (from - offset, Run { data: run.data.clone(), skip, bytes: to.saturating_sub(from) })
        });
        Self(runs.filter(|(_, run)| run.bytes > 0).collect())
    }

    /// Overwrites from `offset` on, which may be the end.
    pub fn paste(&mut self, offset: u64, new: &Self) {
        let end = offset + new.len();
        self.cut(offset);
        self.cut(end);
        self.0.extract_if(offset..end, |_, _| true).for_each(drop);
        self.0.extend(new.0.iter().map(|(start, run)| (offset + start, run.clone())));
    }

    pub fn append(&mut self, more: &Self) {
        self.paste(self.len(), more);
    }

    /// Makes a run start at `offset`.
    fn cut(&mut self, offset: u64) {
        let Some((start, run)) = self.0.range_mut(..offset).next_back() else { return };
        let kept = offset - start;
        if kept < run.bytes {
            let rest =
                Run { data: run.data.clone(), skip: run.skip + kept, bytes: run.bytes - kept };
            run.bytes = kept;
            self.0.insert(offset, rest);
        }
    }

    /// Each run with its offset, but for those that only repeat `byte`.
    pub fn runs_other_than(self, byte: u8) -> impl Iterator<Item = (u64, Self)> {
        let others = self.0.into_iter().filter(move |(_, run)| *run.data != [byte]);
        others.map(|(offset, run)| (offset, Self([(0, run)].into())))
    }

    /// `out` must be as long as this.
    pub fn copy_to(&self, out: &mut [u8]) {
        for (start, run) in &self.0 {
            let out = &mut out[size(*start)..size(start + run.bytes)];
            let (tail, head) = run.data.split_at(size(run.skip) % run.data.len());
            let mut filled = 0;
            for part in [head, tail] {
                let bytes = part.len().min(out.len() - filled);
                out[filled..filled + bytes].copy_from_slice(&part[..bytes]);
                filled += bytes;
            }
            while filled < out.len() {
                let bytes = filled.min(out.len() - filled);
                out.copy_within(..bytes, filled);
                filled += bytes;
            }
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut out = vec![0; size(self.len())];
        self.copy_to(&mut out);
        out
    }
}

#[cfg(test)]
mod tests {
    use kerf_simgpu::machine::mix;

    use super::*;

    #[test]
    fn any_fills_and_copies_leave_what_they_would_in_a_plain_array() {
        let mut random = std::iter::successors(Some(mix(1)), |last| Some(mix(*last)));
        let mut below = |bound: u64| random.next().unwrap() % bound;
        let (mut runs, mut plain) = (Contents::repeating(&[0], 200), vec![0; 200]);
        for _ in 0..2000 {
            let (to, from, bytes) = (below(100), below(100), below(100));
            if below(2) == 0 {
                let pattern = &below(u64::MAX).to_le_bytes()[..size(1 + below(8))];
                runs.paste(to, &Contents::repeating(pattern, bytes));
                let filled = pattern.iter().copied().cycle().take(size(bytes));
                plain.splice(size(to)..size(to + bytes), filled);
            } else {
                runs.paste(to, &runs.slice(from, bytes));
                plain.copy_within(size(from)..size(from + bytes), size(to));
            }
            assert_eq!(runs.to_vec(), plain);
        }
    }
}
