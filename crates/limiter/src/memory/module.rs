//! Code that is loaded onto a card.
//!
//! An image's size says little, as it may hold code for many cards, compressed, and be loaded lazily.
//! So a load is charged by how far the card's free memory fell. That figure also moves with every
//! neighbour, so it is believed only within what the image could explain.

use core::ffi::CStr;

use kerf_cuda::driver::*;

use super::{Card, Kind, PAGE, footprint, round_up};
use crate::driver::{Call, Outcome, calls, query};
use crate::os::File;
use crate::process;

/// How much larger than its image loaded code is believed to be.
const MOST_EXPANSION: u64 = 4;

const ELF: [u8; 4] = *b"\x7fELF";
const FAT_BINARY: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const FAT_BINARY_WRAPPER: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();

const WHAT: &str = "a module";

pub unsafe fn load(call: impl Call, kind: Kind, handle: *mut *mut c_void, image: u64) -> Outcome {
    // A library needs no context, and without one takes nothing yet.
    let place = Card::current();
    let spare = place.and_then(|(_, card)| card.try_reserve(most(image)).ok());
    let bytes = if place.is_some() { measure(call, image)? } else { call().map(|()| 0)? };
    // SAFETY: the driver has written it.
    let handle = unsafe { *handle };

    if let Some((context, card)) = place.filter(|_| bytes > 0) {
        // Near the limit the worst case does not fit, but the truth may.
        let reservation =
            spare.map_or_else(|| card.reserve(bytes, WHAT), Ok).inspect_err(|_| {
                // SAFETY: nobody else has seen the handle.
                let _ = unsafe { unload(kind, handle) };
            })?;
        reservation.settle(kind, handle as u64, context, bytes);
    } else if matches!(kind, Kind::Library) {
        process::lock().holdings.lazy_libraries.insert(handle as u64, image);
    }
    Ok(())
}

/// Serves the call that puts a library's code into the current context.
pub fn load_lazily(call: impl Call, library: CUlibrary) -> Outcome {
    let key = library as u64;
    let image = process::lock().holdings.lazy_libraries.get(key);
    let Some((image, (context, card))) = image.zip(Card::current()) else { return call() };
    // This cannot be undone, so there has to be room for the likely size first.
    let reservation =
        card.try_reserve(most(image)).or_else(|_| card.reserve(footprint(image), WHAT))?;
    reservation.settle(Kind::Library, key, context, measure(call, image)?);
    process::lock().holdings.lazy_libraries.remove(key);
    Ok(())
}

pub fn unload_library(call: impl Call, library: CUlibrary) -> Outcome {
    process::lock().holdings.lazy_libraries.remove(library as u64);
    Kind::Library.release(call, library as u64)
}

unsafe fn unload(kind: Kind, handle: *mut c_void) -> Outcome {
    // SAFETY: the handle is of that kind.
    unsafe {
        match kind {
            Kind::Library => calls::cuLibraryUnload(handle),
            _ => calls::cuModuleUnload(handle),
        }
    }
}

fn measure(call: impl Call, image: u64) -> Outcome<u64> {
    let before = query::free_on_card();
    call()?;
    Ok(charge(before.zip(query::free_on_card()), image))
}

/// What to charge, given the card's free memory before and after.
fn charge(free: Option<(u64, u64)>, image: u64) -> u64 {
    let fall = free.and_then(|(before, after)| before.checked_sub(after));
    fall.filter(|&fall| fall <= most(image)).unwrap_or_else(|| footprint(image))
}

fn most(image: u64) -> u64 {
    round_up(image.saturating_mul(MOST_EXPANSION), PAGE).saturating_add(PAGE)
}

pub unsafe fn file_size(path: *const c_char) -> u64 {
    // SAFETY: it is the program's argument.
    let path = unsafe { path.as_ref().map(|path| CStr::from_ptr(path)) };
    path.and_then(|path| File::open(path).ok()?.status().ok()).map_or(0, |status| status.length)
}

/// The length of a cubin, a fat binary or PTX text.
pub unsafe fn image_size(image: *const c_void) -> u64 {
    if image.is_null() {
        return 0;
    }
    // SAFETY: no magic number holds a zero, so text is read only up to its end; and what starts with
    // one has the header that goes with it.
    unsafe {
        let starts =
            |magic: [u8; 4]| (0..).zip(magic).all(|(at, byte)| field::<u8>(image, at) == byte);
        if starts(FAT_BINARY_WRAPPER) {
            image_size(field(image, 8))
        } else if starts(FAT_BINARY) {
            field::<u64>(image, 8).saturating_add(field::<u16>(image, 6).into())
        } else if starts(ELF) {
            let section_table =
                u64::from(field::<u16>(image, 58)) * u64::from(field::<u16>(image, 60));
            field::<u64>(image, 40).saturating_add(section_table)
        } else {
            CStr::from_ptr(image.cast()).count_bytes() as u64
        }
    }
}

unsafe fn field<T>(header: *const c_void, offset: usize) -> T {
    // SAFETY: the header has that field.
    unsafe { header.byte_add(offset).cast::<T>().read_unaligned() }
}

#[cfg(test)]
mod tests {
    use super::super::MIB;
    use super::*;

    #[test]
    fn a_fall_that_the_image_explains_is_charged_as_it_is() {
        assert_eq!(charge(Some((100 * MIB, 98 * MIB)), 1000), 2 * MIB);
        assert_eq!(charge(Some((100 * MIB, 100 * MIB)), 50 * MIB), 0);
    }

    #[test]
    fn a_neighbour_that_allocates_or_frees_meanwhile_is_not_charged_to_the_module() {
        assert_eq!(charge(Some((9000 * MIB, 1000 * MIB)), 4 * MIB), 4 * MIB);
        assert_eq!(charge(Some((1000 * MIB, 9000 * MIB)), 4 * MIB), 4 * MIB);
        assert_eq!(charge(None, 4 * MIB), 4 * MIB);
    }

    #[test]
    fn each_kind_of_image_gives_its_length() {
        let fat = [&FAT_BINARY[..], &[1, 0, 16, 0], &5000_u64.to_le_bytes()].concat();
        let wrapper =
            [&FAT_BINARY_WRAPPER[..], &[0; 4], &(fat.as_ptr() as u64).to_le_bytes()].concat();
        let mut cubin = [0; 64];
        cubin[..4].copy_from_slice(&ELF);
        (cubin[40], cubin[58], cubin[60]) = (200, 64, 3);
        let images: [&[u8]; 5] = [b"\0", b".version 7.0\0", &fat, &wrapper, &cubin];
        // SAFETY: each is a whole header, or terminated text.
        let sizes = images.map(|image| unsafe { image_size(image.as_ptr().cast()) });
        assert_eq!(sizes, [0, 12, 5016, 5016, 392]);
    }
}
