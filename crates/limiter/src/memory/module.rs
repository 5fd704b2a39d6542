//! Code that is loaded onto a card, and its variables.
//!
//! An image's length says little, as it may hold code for many cards, compressed, and be loaded
//! lazily. So a load is charged by how far the card's free memory fell. That figure also moves with
//! every neighbour, so it is believed only within what the image could explain.

use kerf_cuda::driver::*;

use super::{Card, Image, Kind, PAGE, Reservation, footprint, round_up};
use crate::driver::{Call, Outcome, calls, query};
use crate::process;

/// How much larger than its image loaded code is believed to be.
const MOST_EXPANSION: u64 = 4;

const WHAT: &str = "a module";

pub unsafe fn load(call: impl Call, kind: Kind, handle: *mut *mut c_void, image: Image) -> Outcome {
    // A library needs no context, and without one takes nothing yet.
    let place = Card::current();
    let taken = match place {
        Some((_, card)) => Some(measure(call, card, image)?),
        None => call().map(|()| None)?,
    };
    // SAFETY: the driver has written it.
    let handle = unsafe { *handle };

    if let Some(((context, card), (reservation, bytes @ 1..))) = place.zip(taken) {
        // Near the limit the worst case does not fit, but the truth may.
        let rest = bytes.checked_sub(reservation.bytes()).map(|rest| card.reserve(rest, WHAT));
        // SAFETY: nobody else has seen the handle.
        let _rest = rest.transpose().inspect_err(|_| unsafe { unload(kind, handle) })?;
        reservation.settle(kind, handle as u64, context, bytes);
    } else if matches!(kind, Kind::Library) {
        process::lock().holdings.lazy_libraries.insert(handle as u64, image);
    }
    Ok(())
}

/// Serves the call that puts a library into the current context, which cannot be undone.
pub fn load_lazily(call: impl Call, library: CUlibrary) -> Outcome {
    let key = library as u64;
    let image = process::lock().holdings.lazy_libraries.get(key);
    let Some((image, (context, card))) = image.zip(Card::current()) else { return call() };
    let (reservation, bytes) = measure(call, card, image)?;
    reservation.settle(Kind::Library, key, context, bytes);
    process::lock().holdings.lazy_libraries.remove(key);
    Ok(())
}

pub fn unload_library(call: impl Call, library: CUlibrary) -> Outcome {
    process::lock().holdings.lazy_libraries.remove(library as u64);
    Kind::Library.release(call, library as u64)
}

unsafe fn unload(kind: Kind, handle: *mut c_void) {
    // SAFETY: the handle is of that kind.
    let _ = unsafe {
        match kind {
            Kind::Library => calls::cuLibraryUnload(handle),
            _ => calls::cuModuleUnload(handle),
        }
    };
}

/// Makes the call under a reservation, and returns that and what the load is to be charged.
fn measure(call: impl Call, card: Card, image: Image) -> Outcome<(Reservation, u64)> {
    let reservation =
        card.try_reserve(most(image)).or_else(|_| card.reserve(least(image), WHAT))?;
    let before = free_on_card();
    call()?;
    if least(image) >= PAGE {
        card.mark_unseen();
    }
    Ok((reservation, charge(before.zip(free_on_card()), image)))
}

fn free_on_card() -> Option<u64> {
    query::free_and_total().map(|(free, _)| free)
}

/// What to charge, given the card's free memory before and after.
fn charge(free: Option<(u64, u64)>, image: Image) -> u64 {
    match free.and_then(|(before, after)| before.checked_sub(after)) {
        Some(fall) if fall <= most(image) => fall.max(least(image)),
        _ => least(image).saturating_add(footprint(image.length)),
    }
}

/// Variables are charged at once, even if the driver puts them off until a launch.
fn least(image: Image) -> u64 {
    footprint(image.variables)
}

fn most(image: Image) -> u64 {
    let code = round_up(image.length.saturating_mul(MOST_EXPANSION), PAGE);
    code.saturating_add(least(image)).saturating_add(PAGE)
}

#[cfg(test)]
mod tests {
    use super::super::MIB;
    use super::*;

    const IMAGE: Image = Image { length: 4 * MIB, variables: 100 * MIB };

    fn charged(before: u64, after: u64) -> u64 {
        charge(Some((before * MIB, after * MIB)), IMAGE) / MIB
    }

    #[test]
    fn a_fall_that_the_image_explains_is_charged_as_it_is() {
        assert_eq!(charged(1000, 890), 110);
    }

    #[test]
    fn variables_are_charged_before_a_lazy_driver_takes_them() {
        assert_eq!(charged(1000, 1000), 100);
    }

    #[test]
    fn a_neighbour_that_allocates_or_frees_meanwhile_is_not_charged_to_the_module() {
        assert_eq!([charged(9000, 1000), charged(1000, 9000)], [104, 104]);
        assert_eq!(charge(None, IMAGE), 104 * MIB);
    }
}
