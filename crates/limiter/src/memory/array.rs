//! Arrays. The driver does not say what one takes, so that is worked out from its shape.

use kerf_cuda::driver::*;

use super::{Card, Kind, Width, footprint, round_up};
use crate::driver::{Call, Outcome};

/// Arrays are stored in tiles of 64 bytes by 8 rows.
const TILE: (u64, u64) = (64, 8);

/// Any version of an array's descriptor. A dimension that the array lacks is 0.
#[derive(Clone, Copy)]
pub struct Shape {
    size: [u64; 3],
    format: u32,
    channels: u32,
    flags: u32,
}

macro_rules! shape_from {
    ($($descriptor:ty),* => |$d:ident| $depth:expr, $flags:expr) => {$(
        impl From<$descriptor> for Shape {
            fn from($d: $descriptor) -> Self {
                let size = [$d.Width.widen(), $d.Height.widen(), $depth];
                Self { size, format: $d.Format, channels: $d.NumChannels, flags: $flags }
            }
        }
    )*};
}
shape_from!(CUDA_ARRAY_DESCRIPTOR_v1, CUDA_ARRAY_DESCRIPTOR => |d| 0, 0);
shape_from!(CUDA_ARRAY3D_DESCRIPTOR_v1, CUDA_ARRAY3D_DESCRIPTOR => |d| d.Depth.widen(), d.Flags);

pub unsafe fn create(
    call: impl Call,
    kind: Kind,
    array: *mut CUarray,
    descriptor: *const (impl Into<Shape> + Copy),
    levels: u32,
) -> Outcome {
    // SAFETY: it is the program's argument.
    let shape = unsafe { descriptor.as_ref() }.map(|&descriptor| descriptor.into());
    let Some((shape, (context, card))) = shape.zip(Card::current()) else { return call() };
    let reservation = card.reserve(footprint(shape.bytes(levels)), "an array")?;
    call()?;
    // SAFETY: the driver has written it.
    reservation.keep(kind, unsafe { *array } as u64, context);
    Ok(())
}

impl Shape {
    fn bytes(&self, levels: u32) -> u64 {
        // These have no memory of their own. What is mapped into them is charged where it is created.
        if self.flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING) != 0 {
            return 0;
        }
        let [width, height, depth] = self.size;
        let has_layers = self.flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP) != 0;
        let largest = width.max(height).max(if has_layers { 0 } else { depth });
        let most_levels = u64::BITS - largest.leading_zeros();

        let level = |level: u32| {
            let shrink = |length: u64| (length >> level).max(1);
            let row =
                round_up(shrink(width).saturating_mul(self.element_bits()).div_ceil(8), TILE.0);
            let rows = if height == 0 { 1 } else { round_up(shrink(height), TILE.1) };
            row.saturating_mul(rows).saturating_mul(if has_layers { depth } else { shrink(depth) })
        };
        (0..levels.min(most_levels).max(1)).map(level).fold(0, u64::saturating_add)
    }

    /// The numbers are those of `CUarray_format`; only the first eight take a count of channels.
    fn element_bits(&self) -> u64 {
        let channels = u64::from(self.channels);
        match self.format {
            CU_AD_FORMAT_UNSIGNED_INT8 | CU_AD_FORMAT_SIGNED_INT8 => 8 * channels,
            CU_AD_FORMAT_UNSIGNED_INT16 | CU_AD_FORMAT_SIGNED_INT16 | CU_AD_FORMAT_HALF => {
                16 * channels
            }
            CU_AD_FORMAT_UNSIGNED_INT32 | CU_AD_FORMAT_SIGNED_INT32 | CU_AD_FORMAT_FLOAT => {
                32 * channels
            }
            // Block-compressed: BC1 and BC4, then the others.
            0x91 | 0x92 | 0x97 | 0x98 => 4,
            0x93..=0x9e => 8,
            // Normalised: 8 and 16 bits, each with 1, 2 and 4 channels; unsigned, then signed.
            0xc0 | 0xc6 => 8,
            0xc1 | 0xc3 | 0xc7 | 0xc9 => 16,
            0xc2 | 0xc4 | 0xc8 | 0xca => 32,
            // YUV, by its average over a frame.
            0x53 | 0x59 | 0xb0 => 12,
            0x51 | 0x55 | 0x5b | 0xa2 | 0xa5 => 16,
            0x54 | 0x57 | 0x5a | 0x5d | 0x9f | 0xa1 | 0xb2 | 0xb4 => 24,
            0x50 | 0x52 | 0x56 | 0x5c | 0xa3 | 0xa4 | 0xa6..=0xa9 => 32,
            0x58 | 0x5e | 0xb3 | 0xb5 => 48,
            // The widest of all those, for them and for formats yet to come.
            _ => 64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floats(size: [u64; 3], flags: u32) -> Shape {
        Shape { size, format: CU_AD_FORMAT_FLOAT, channels: 4, flags }
    }

    #[test]
    fn an_array_takes_its_elements_in_whole_tiles() {
        assert_eq!(floats([1024, 0, 0], 0).bytes(1), 16 << 10);
        assert_eq!(floats([1024, 1024, 4], 0).bytes(1), 64 << 20);
        assert_eq!(floats([1, 1, 0], 0).bytes(1), 512);
    }

    #[test]
    fn mipmap_levels_halve_every_dimension_but_layers() {
        assert_eq!(floats([64, 64, 8], 0).bytes(2), (64 * 64 * 8 + 32 * 32 * 4) * 16);
        assert_eq!(
            floats([64, 64, 8], CUDA_ARRAY3D_LAYERED).bytes(2),
            (64 * 64 + 32 * 32) * 8 * 16
        );
        assert_eq!(floats([64, 64, 0], 0).bytes(u32::MAX), floats([64, 64, 0], 0).bytes(7));
    }

    #[test]
    fn a_sparse_array_takes_nothing_and_an_absurd_one_does_not_wrap() {
        assert_eq!(floats([1 << 16, 1 << 16, 0], CUDA_ARRAY3D_SPARSE).bytes(1), 0);
        assert_eq!(floats([1 << 62, 1 << 62, 1 << 62], 0).bytes(3), u64::MAX);
    }
}
