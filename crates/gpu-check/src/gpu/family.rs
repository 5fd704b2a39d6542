//! Each way of taking memory from a card, and of giving it back.

use std::ffi::CString;
use std::mem;
use std::ptr::{null, null_mut};

use super::library::{Outcome, cu::*, out};
use super::{DEVICE, Gpu, MIB, allocate, release, synchronize};

/// How much each way takes.
pub const PIECE: usize = 256 * MIB;

pub const ON_CARD: CUmemLocation =
    CUmemLocation { r#type: CU_MEM_LOCATION_TYPE_DEVICE, id: DEVICE };

pub const PHYSICAL: CUmemAllocationProp = CUmemAllocationProp {
    r#type: CU_MEM_ALLOCATION_TYPE_PINNED,
    requestedHandleTypes: CU_MEM_HANDLE_TYPE_NONE,
    location: ON_CARD,
    win32HandleMetaData: null_mut(),
    allocFlags: [0; 8],
};

/// A piece as an array: its elements have 16 bytes.
const VOLUME: CUDA_ARRAY3D_DESCRIPTOR = CUDA_ARRAY3D_DESCRIPTOR {
    Width: 512,
    Height: 512,
    Depth: PIECE / (512 * 512 * 16),
    Format: CU_AD_FORMAT_FLOAT,
    NumChannels: 4,
    Flags: 0,
};

/// Gives back what was taken.
pub type Undo = Box<dyn FnOnce() -> Outcome>;

pub type Take = fn(&Gpu) -> Outcome<Undo>;

pub const FAMILIES: [(&str, Take); 15] = [
    ("linear", linear),
    ("pitched", pitched),
    ("managed", managed),
    ("async", stream_ordered),
    ("async-per-thread", stream_ordered_per_thread),
    ("pool", pool),
    ("physical", physical),
    ("array", array),
    ("array-3d", array_3d),
    ("mipmap", mipmap),
    ("graph-built", graph_built),
    ("graph-captured", graph_captured),
    ("module", module),
    ("library", library),
    ("heap", heap),
];

fn undo(give: impl FnOnce() -> Outcome + 'static) -> Outcome<Undo> {
    Ok(Box::new(give))
}

fn linear(_: &Gpu) -> Outcome<Undo> {
    let address = allocate(PIECE)?;
    undo(move || release(address))
}

/// Its rows are a piece only with their padding.
fn pitched(_: &Gpu) -> Outcome<Undo> {
    let (mut pitch, rows) = (0, PIECE / 1024);
    // SAFETY: both results have room.
    let address = unsafe { out(|at| cuMemAllocPitch_v2(at, &raw mut pitch, 1000, rows, 4)) }?;
    undo(move || release(address))
}

/// More managed memory than is free can hang a card, so it is never touched, and callers hold two
/// pieces at most.
pub fn managed(_: &Gpu) -> Outcome<Undo> {
    // SAFETY: the result has room.
    let address = unsafe { out(|at| cuMemAllocManaged(at, PIECE, CU_MEM_ATTACH_GLOBAL)) }?;
    undo(move || release(address))
}

pub fn stream_ordered(gpu: &Gpu) -> Outcome<Undo> {
    let stream = gpu.stream;
    // SAFETY: the stream is alive, and the address is freed once.
    unsafe {
        let address = out(|at| cuMemAllocAsync(at, PIECE, stream))?;
        undo(move || cuMemFreeAsync(address, stream).and_then(|()| cuStreamSynchronize(stream)))
    }
}

fn stream_ordered_per_thread(_: &Gpu) -> Outcome<Undo> {
    // SAFETY: the address is freed once.
    unsafe {
        let address = out(|at| cuMemAllocAsync_ptsz(at, PIECE, null_mut()))?;
        undo(move || {
            cuMemFreeAsync_ptsz(address, null_mut())?;
            cuStreamSynchronize_ptsz(null_mut())
        })
    }
}

fn pool_properties() -> CUmemPoolProps {
    // SAFETY: it holds only numbers and pointers.
    let unset = unsafe { mem::zeroed() };
    CUmemPoolProps { allocType: CU_MEM_ALLOCATION_TYPE_PINNED, location: ON_CARD, ..unset }
}

fn pool(gpu: &Gpu) -> Outcome<Undo> {
    let stream = gpu.stream;
    // SAFETY: the stream is alive, and the pool is destroyed last.
    unsafe {
        let pool = out(|pool| cuMemPoolCreate(pool, &pool_properties()))?;
        let address = out(|at| cuMemAllocFromPoolAsync(at, PIECE, pool, stream))?;
        undo(move || {
            cuMemFreeAsync(address, stream)?;
            cuStreamSynchronize(stream)?;
            cuMemPoolDestroy(pool)
        })
    }
}

/// Its handle is released at once, so that only the mapping holds it.
pub fn physical(_: &Gpu) -> Outcome<Undo> {
    // SAFETY: the range is reserved before it is mapped, and unmapped once.
    unsafe {
        let handle = out(|handle| cuMemCreate(handle, PIECE, &PHYSICAL, 0))?;
        let address = out(|at| cuMemAddressReserve(at, PIECE, 0, 0, 0))?;
        cuMemMap(address, PIECE, 0, handle, 0)?;
        cuMemRelease(handle)?;
        undo(move || cuMemUnmap(address, PIECE).and_then(|()| cuMemAddressFree(address, PIECE)))
    }
}

fn array(_: &Gpu) -> Outcome<Undo> {
    let shape = CUDA_ARRAY_DESCRIPTOR {
        Width: 4096,
        Height: PIECE / (4096 * 16),
        Format: CU_AD_FORMAT_FLOAT,
        NumChannels: 4,
    };
    // SAFETY: the array is destroyed once.
    unsafe {
        let array = out(|array| cuArrayCreate_v2(array, &shape))?;
        undo(move || cuArrayDestroy(array))
    }
}

fn array_3d(_: &Gpu) -> Outcome<Undo> {
    // SAFETY: the array is destroyed once.
    unsafe {
        let array = out(|array| cuArray3DCreate_v2(array, &VOLUME))?;
        undo(move || cuArrayDestroy(array))
    }
}

fn mipmap(_: &Gpu) -> Outcome<Undo> {
    // SAFETY: the array is destroyed once.
    unsafe {
        let array = out(|array| cuMipmappedArrayCreate(array, &VOLUME, 1))?;
        undo(move || cuMipmappedArrayDestroy(array))
    }
}

fn graph_built(gpu: &Gpu) -> Outcome<Undo> {
    let mut params = CUDA_MEM_ALLOC_NODE_PARAMS {
        poolProps: pool_properties(),
        accessDescs: null(),
        accessDescCount: 0,
        bytesize: PIECE,
        dptr: 0,
    };
    // SAFETY: each handle is alive, and each result has room.
    unsafe {
        let graph = out(|graph| cuGraphCreate(graph, 0))?;
        out(|node| cuGraphAddMemAllocNode(node, graph, null(), 0, &raw mut params))?;
        cuGraphLaunch(out(|exec| cuGraphInstantiateWithFlags(exec, graph, 0))?, gpu.stream)?;
    }
    held_by_graph(params.dptr)
}

fn graph_captured(gpu: &Gpu) -> Outcome<Undo> {
    let mut address = 0;
    // SAFETY: the stream is alive.
    let take = || unsafe { cuMemAllocAsync(&raw mut address, PIECE, gpu.stream) };
    gpu.replay(&gpu.capture(CU_STREAM_CAPTURE_MODE_GLOBAL, take)?)?;
    held_by_graph(address)
}

fn held_by_graph(address: CUdeviceptr) -> Outcome<Undo> {
    synchronize()?;
    undo(move || {
        release(address)?;
        synchronize()?;
        // SAFETY: it takes no pointer.
        unsafe { cuDeviceGraphMemTrim(DEVICE) }
    })
}

/// PTX that declares a piece as a variable.
fn table() -> CString {
    let header = ".version 7.0\n.target sm_70\n.address_size 64";
    let text = format!("{header}\n.visible .global .align 4 .b8 table[{PIECE}];\n");
    CString::new(text).unwrap_or_default()
}

/// A lazy driver takes a variable's memory no later than this.
unsafe fn find_table(module: CUmodule) -> Outcome<CUdeviceptr> {
    let mut bytes = 0;
    // SAFETY: the caller's module is loaded.
    unsafe { out(|at| cuModuleGetGlobal_v2(at, &raw mut bytes, module, c"table".as_ptr())) }
}

fn module(_: &Gpu) -> Outcome<Undo> {
    // SAFETY: the text is terminated, and the module is unloaded once.
    unsafe {
        let module = out(|module| cuModuleLoadData(module, table().as_ptr().cast()))?;
        find_table(module)?;
        undo(move || cuModuleUnload(module))
    }
}

pub fn load_library() -> Outcome<CUlibrary> {
    let (image, none) = (table(), null_mut());
    let load = |library| {
        // SAFETY: the text is terminated, and the driver copies it.
        unsafe {
            cuLibraryLoadData(
                library,
                image.as_ptr().cast(),
                null_mut(),
                none,
                0,
                null_mut(),
                none,
                0,
            )
        }
    };
    // SAFETY: a handle may be null.
    unsafe { out(load) }
}

fn library(_: &Gpu) -> Outcome<Undo> {
    let library = load_library()?;
    // SAFETY: the library is unloaded once.
    unsafe {
        find_table(out(|module| cuLibraryGetModule(module, library))?)?;
        undo(move || cuLibraryUnload(library))
    }
}

fn heap(_: &Gpu) -> Outcome<Undo> {
    // SAFETY: the result has room. The limit is this process's context's, and not the card's.
    unsafe {
        let before = out(|bytes| cuCtxGetLimit(bytes, CU_LIMIT_MALLOC_HEAP_SIZE))?;
        cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, before + PIECE)?;
        undo(move || cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, before))
    }
}
