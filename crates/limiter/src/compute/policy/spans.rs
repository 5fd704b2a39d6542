//! Counts once the time in which several of a tenant's streams or processes ran together.
//!
//! Each of them sees the others' work between its own events. So the tenant keeps the latest
//! stretches that it has paid for, and a new one is charged only where it covers none of them.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::{HORIZON, US};

/// A stretch is one word of microseconds: its length in these bits, and above them its end, which
/// wraps.
const LENGTH_BITS: u32 = 24;
const LONGEST: u64 = (1 << LENGTH_BITS) - 1;

/// Notes that the card was `busy` for that long `within` a stretch, and returns how much is news.
pub fn add(spans: &[AtomicU64], within: Range<u64>, busy: u64, now: u64) -> u64 {
    let (within, latest) = (within.start / US..within.end / US, (now + HORIZON) / US);
    let read = |span: &AtomicU64| unpack(span.load(Relaxed), latest);
    let covered_from = |start: u64| -> u64 {
        let overlap =
            |old: Range<u64>| old.end.min(within.end).saturating_sub(old.start.max(start));
        spans.iter().map(read).map(overlap).sum()
    };
    let news = busy.min(within.end.saturating_sub(within.start + covered_from(within.start)) * US);

    // Where in the stretch the card was busy is not known. It is put as late as there is room.
    let mut new = within.end..within.end;
    for _ in 0..=spans.len() {
        let start = within.end.saturating_sub(news / US + covered_from(new.start));
        let start =
            spans.iter().map(read).find(|old| old.contains(&start)).map_or(start, |old| old.start);
        if start == new.start {
            break;
        }
        new.start = start;
    }
    for span in spans {
        let old = read(span);
        if old.start <= new.end && new.start <= old.end {
            new = new.start.min(old.start)..new.end.max(old.end);
            span.store(0, Relaxed);
        }
    }
    if let Some(oldest) = spans.iter().min_by_key(|span| read(span).end) {
        oldest.store(new.end << LENGTH_BITS | (new.end - new.start).min(LONGEST), Relaxed);
    }
    news
}

fn unpack(word: u64, latest: u64) -> Range<u64> {
    if word == 0 {
        return 0..0;
    }
    let age = (latest << LENGTH_BITS).wrapping_sub(word & !LONGEST) >> LENGTH_BITS;
    let end = latest.saturating_sub(age);
    end.saturating_sub(word & LONGEST)..end
}
