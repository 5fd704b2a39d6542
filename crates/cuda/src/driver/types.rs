//! CUDA's handles and structures.

use core::ffi::c_void;

use super::CUresult;

pub type cuuint64_t = u64;
pub type CUdevice = i32;
pub type CUdeviceptr = u64;
pub type CUmemGenericAllocationHandle = u64;

pub type CUarray = *mut c_void;
pub type CUcontext = *mut c_void;
pub type CUdevResourceDesc = *mut c_void;
pub type CUevent = *mut c_void;
pub type CUfunction = *mut c_void;
pub type CUgraph = *mut c_void;
pub type CUgraphExec = *mut c_void;
pub type CUgraphNode = *mut c_void;
pub type CUgreenCtx = *mut c_void;
pub type CUkernel = *mut c_void;
pub type CUlibrary = *mut c_void;
pub type CUmemoryPool = *mut c_void;
pub type CUmipmappedArray = *mut c_void;
pub type CUmodule = *mut c_void;
pub type CUstream = *mut c_void;

// Structures that Kerf passes on and never looks into.
pub type CUctxCreateParams = c_void;
pub type CUdevResource = c_void;
pub type CUexecAffinityParam = c_void;
pub type CUgraphEdgeData = c_void;
pub type CUlaunchAttribute = c_void;

pub type CUhostFn = Option<unsafe extern "C" fn(data: *mut c_void)>;
pub type CUstreamCallback =
    Option<unsafe extern "C" fn(stream: CUstream, status: CUresult, data: *mut c_void)>;

structures! {
    CUuuid {
        bytes: [u8; 16],
    }
    /// For `CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN`, the device is the low byte of `id`.
    CUmemLocation {
        r#type: u32,
        id: i32,
    }
    CUmemAccessDesc {
        location: CUmemLocation,
        flags: u32,
    }
    CUmemAllocationProp {
        r#type: u32,
        requestedHandleTypes: u32,
        location: CUmemLocation,
        win32HandleMetaData: *mut c_void,
        allocFlags: [u8; 8],
    }
    CUmemPoolProps {
        allocType: u32,
        handleTypes: u32,
        location: CUmemLocation,
        win32SecurityAttributes: *mut c_void,
        maxSize: usize,
        usage: u16,
        gpuDirectRDMACapable: u8,
        reserved: [u8; 53],
    }
    CUDA_ARRAY_DESCRIPTOR_v1 {
        Width: u32,
        Height: u32,
        Format: u32,
        NumChannels: u32,
    }
    CUDA_ARRAY_DESCRIPTOR {
        Width: usize,
        Height: usize,
        Format: u32,
        NumChannels: u32,
    }
    CUDA_ARRAY3D_DESCRIPTOR_v1 {
        Width: u32,
        Height: u32,
        Depth: u32,
        Format: u32,
        NumChannels: u32,
        Flags: u32,
    }
    CUDA_ARRAY3D_DESCRIPTOR {
        Width: usize,
        Height: usize,
        Depth: usize,
        Format: u32,
        NumChannels: u32,
        Flags: u32,
    }
    CUDA_ARRAY_MEMORY_REQUIREMENTS {
        size: usize,
        alignment: usize,
        reserved: [u32; 4],
    }
    CUlaunchConfig {
        gridDimX: u32,
        gridDimY: u32,
        gridDimZ: u32,
        blockDimX: u32,
        blockDimY: u32,
        blockDimZ: u32,
        sharedMemBytes: u32,
        hStream: CUstream,
        attrs: *mut CUlaunchAttribute,
        numAttrs: u32,
    }
    CUDA_LAUNCH_PARAMS {
        function: CUfunction,
        gridDimX: u32,
        gridDimY: u32,
        gridDimZ: u32,
        blockDimX: u32,
        blockDimY: u32,
        blockDimZ: u32,
        sharedMemBytes: u32,
        hStream: CUstream,
        kernelParams: *mut *mut c_void,
    }
    CUDA_KERNEL_NODE_PARAMS_v1 {
        func: CUfunction,
        gridDimX: u32,
        gridDimY: u32,
        gridDimZ: u32,
        blockDimX: u32,
        blockDimY: u32,
        blockDimZ: u32,
        sharedMemBytes: u32,
        kernelParams: *mut *mut c_void,
        extra: *mut *mut c_void,
    }
    CUDA_KERNEL_NODE_PARAMS_v2 {
        func: CUfunction,
        gridDimX: u32,
        gridDimY: u32,
        gridDimZ: u32,
        blockDimX: u32,
        blockDimY: u32,
        blockDimZ: u32,
        sharedMemBytes: u32,
        kernelParams: *mut *mut c_void,
        extra: *mut *mut c_void,
        kern: CUkernel,
        ctx: CUcontext,
    }
    CUDA_HOST_NODE_PARAMS {
        r#fn: CUhostFn,
        userData: *mut c_void,
    }
    CUDA_MEM_ALLOC_NODE_PARAMS {
        poolProps: CUmemPoolProps,
        accessDescs: *const CUmemAccessDesc,
        accessDescCount: usize,
        bytesize: usize,
        dptr: CUdeviceptr,
    }
    /// `reserved1` is a union, which holds the parameters of a node of that `type`.
    CUgraphNodeParams {
        r#type: u32,
        reserved0: [i32; 3],
        reserved1: [u64; 29],
        reserved2: i64,
    }
    CUDA_GRAPH_INSTANTIATE_PARAMS {
        flags: cuuint64_t,
        hUploadStream: CUstream,
        hErrNode_out: CUgraphNode,
        result_out: u32,
    }
}
