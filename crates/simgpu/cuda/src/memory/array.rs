//! Arrays. They take memory, padded as a card's layout pads it, and hold no data.

use kerf_cuda::driver::*;
use kerf_simgpu::ffi::{Handle, Out, size};

use super::linear::{ALIGNMENT, finish_work};
use super::{BLOCK, whole_blocks};
use crate::driver::with;
use crate::{Api, Result, require};

pub struct Array {
    pub context: Handle,
    bytes: u64,
    /// False if the caller is to map memory into it, so that it has none of its own.
    backed: bool,
}

fn bytes_of(shape: &CUDA_ARRAY3D_DESCRIPTOR, levels: u32) -> Result<u64> {
    let channel = match shape.Format {
        CU_AD_FORMAT_UNSIGNED_INT8 | CU_AD_FORMAT_SIGNED_INT8 => 1,
        CU_AD_FORMAT_UNSIGNED_INT16 | CU_AD_FORMAT_SIGNED_INT16 | CU_AD_FORMAT_HALF => 2,
        CU_AD_FORMAT_UNSIGNED_INT32 | CU_AD_FORMAT_SIGNED_INT32 | CU_AD_FORMAT_FLOAT => 4,
        _ => return Err(CUDA_ERROR_INVALID_VALUE),
    };
    let extents = [shape.Width, shape.Height, shape.Depth].map(|extent| extent as u64);
    let within = extents.iter().all(|extent| *extent <= 1 << 17);
    require(
        shape.Width > 0 && within && matches!(shape.NumChannels, 1 | 2 | 4),
        CUDA_ERROR_INVALID_VALUE,
    )?;

    let layered = shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP) != 0;
    let shrinking = &extents[..if layered { 2 } else { 3 }];
    let most_levels = 1 + shrinking.iter().fold(1, |longest, it| longest.max(*it)).ilog2();
    let level_bytes = |level: u32| {
        let [width, height, depth] = extents.map(|extent| (extent >> level).max(1));
        let row = (width * channel * u64::from(shape.NumChannels)).next_multiple_of(ALIGNMENT);
        row * height * if layered { extents[2].max(1) } else { depth }
    };
    Ok(whole_blocks((0..levels.clamp(1, most_levels)).map(level_bytes).sum()))
}

impl Api {
    pub fn cuArrayCreate(array: Out<Handle>, shape: &CUDA_ARRAY_DESCRIPTOR_v1) -> Result {
        let CUDA_ARRAY_DESCRIPTOR_v1 { Width, Height, Format, NumChannels } = *shape;
        let shape =
            CUDA_ARRAY3D_DESCRIPTOR_v1 { Width, Height, Depth: 0, Format, NumChannels, Flags: 0 };
        Self::cuArray3DCreate(array, &shape)
    }

    pub fn cuArrayCreate_v2(array: Out<Handle>, shape: &CUDA_ARRAY_DESCRIPTOR) -> Result {
        let CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = *shape;
        let shape =
            CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth: 0, Format, NumChannels, Flags: 0 };
        Self::cuArray3DCreate_v2(array, &shape)
    }

    pub fn cuArray3DCreate(array: Out<Handle>, shape: &CUDA_ARRAY3D_DESCRIPTOR_v1) -> Result {
        let CUDA_ARRAY3D_DESCRIPTOR_v1 { Format, NumChannels, Flags, .. } = *shape;
        let [Width, Height, Depth] = [shape.Width, shape.Height, shape.Depth].map(|it| it as usize);
        let shape = CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Format, NumChannels, Flags };
        Self::cuArray3DCreate_v2(array, &shape)
    }

    pub fn cuArray3DCreate_v2(array: Out<Handle>, shape: &CUDA_ARRAY3D_DESCRIPTOR) -> Result {
        Self::cuMipmappedArrayCreate(array, shape, 1)
    }

    pub fn cuMipmappedArrayCreate(
        array: Out<Handle>,
        shape: &CUDA_ARRAY3D_DESCRIPTOR,
        levels: u32,
    ) -> Result {
        let bytes = bytes_of(shape, levels)?;
        let backed = shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING) == 0;
        with(|driver| {
            let context = driver.context_for_memory()?;
            driver.resize(context, 0, if backed { bytes } else { 0 })?;
            array.set(driver.memory.arrays.add(Array { context, bytes, backed }))
        })
    }

    pub fn cuArrayDestroy(array: Handle) -> Result {
        finish_work()?;
        with(|driver| {
            let Array { context, bytes, backed } = driver.memory.arrays.remove(array)?;
            driver.resize(context, if backed { bytes } else { 0 }, 0)
        })
    }

    pub fn cuMipmappedArrayDestroy(array: Handle) -> Result {
        Self::cuArrayDestroy(array)
    }

    /// Only an array without memory of its own can be asked.
    pub fn cuArrayGetMemoryRequirements(
        needs: Out<CUDA_ARRAY_MEMORY_REQUIREMENTS>,
        array: Handle,
        _device: CUdevice,
    ) -> Result {
        with(|driver| {
            let array = driver.memory.arrays.get(array)?;
            require(!array.backed, CUDA_ERROR_INVALID_VALUE)?;
            let (size, alignment) = (size(array.bytes), size(BLOCK));
            needs.set(CUDA_ARRAY_MEMORY_REQUIREMENTS { size, alignment, reserved: [0; 4] })
        })
    }

    pub fn cuMipmappedArrayGetMemoryRequirements(
        needs: Out<CUDA_ARRAY_MEMORY_REQUIREMENTS>,
        array: Handle,
        device: CUdevice,
    ) -> Result {
        Self::cuArrayGetMemoryRequirements(needs, array, device)
    }
}
