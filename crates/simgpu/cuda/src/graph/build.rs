//! The entry points that build and describe graphs.

use kerf_cuda::driver::*;
use kerf_simgpu::ffi::{Handle, Out, size};

use crate::driver::{Driver, with};
use crate::launch::launch;
use crate::memory::Transfer;
use crate::stream::host_function;
use crate::work::Work;
use crate::{Api, Result, require};

type After = *const CUgraphNode;

fn add(
    node: &Out<Handle>,
    graph: Handle,
    make: impl FnOnce(&mut Driver) -> Result<Work>,
) -> Result {
    with(|driver| {
        let work = make(driver)?;
        node.set(driver.graphs.add_node(graph, work).or(Err(CUDA_ERROR_INVALID_VALUE))?)
    })
}

fn work_of(node: Handle) -> Result<Work> {
    with(|driver| driver.graphs.nodes.get(node).cloned().or(Err(CUDA_ERROR_INVALID_VALUE)))
}

impl Driver {
    fn kernel_node(&mut self, params: &CUDA_KERNEL_NODE_PARAMS_v2) -> Result<Work> {
        let function = if params.func.is_null() { params.kern } else { params.func };
        self.kernel(&launch!(params, function, params.kernelParams, params.extra)).map(Work::Kernel)
    }

    fn allocation_node(&mut self, params: &mut CUDA_MEM_ALLOC_NODE_PARAMS) -> Result<Work> {
        let location = self.location(params.poolProps.location)?;
        let allocation = self.plan_allocation(params.bytesize as u64, location)?;
        params.dptr = allocation.address;
        Ok(Work::Allocate(allocation))
    }

    fn child_node(&mut self, child: Handle) -> Result<Work> {
        let works = self.graphs.flatten(child)?;
        self.graphs.child(&works)
    }

    fn any_node(&mut self, params: &mut CUgraphNodeParams) -> Result<Work> {
        let union = params.reserved1.as_mut_ptr();
        // SAFETY: the union holds the parameters of that type, and is aligned and large enough.
        unsafe {
            match params.r#type {
                CU_GRAPH_NODE_TYPE_KERNEL => self.kernel_node(&*union.cast()),
                CU_GRAPH_NODE_TYPE_HOST => host_node(&*union.cast()),
                CU_GRAPH_NODE_TYPE_GRAPH => self.child_node(Handle(*union)),
                CU_GRAPH_NODE_TYPE_EMPTY => Ok(Work::Empty),
                CU_GRAPH_NODE_TYPE_MEM_ALLOC => self.allocation_node(&mut *union.cast()),
                CU_GRAPH_NODE_TYPE_MEM_FREE => Ok(Work::Free(*union)),
                _ => Err(CUDA_ERROR_NOT_SUPPORTED),
            }
        }
    }
}

fn host_node(params: &CUDA_HOST_NODE_PARAMS) -> Result<Work> {
    host_function(params.r#fn, params.userData as u64).map(Work::Host)
}

impl Api {
    pub fn cuGraphCreate(graph: Out<Handle>, flags: u32) -> Result {
        require(flags == 0, CUDA_ERROR_INVALID_VALUE)?;
        with(|driver| graph.set(driver.graphs.create()))
    }

    pub fn cuGraphDestroy(graph: Handle) -> Result {
        with(|driver| driver.graphs.destroy(graph).or(Err(CUDA_ERROR_INVALID_VALUE)))
    }

    pub fn cuGraphAddEmptyNode(node: Out<Handle>, graph: Handle, _: After, _: usize) -> Result {
        add(&node, graph, |_| Ok(Work::Empty))
    }

    pub fn cuGraphAddKernelNode(
        node: Out<Handle>,
        graph: Handle,
        _: After,
        _: usize,
        params: &CUDA_KERNEL_NODE_PARAMS_v1,
    ) -> Result {
        let launch = launch!(params, params.func, params.kernelParams, params.extra);
        add(&node, graph, |driver| driver.kernel(&launch).map(Work::Kernel))
    }

    pub fn cuGraphAddKernelNode_v2(
        node: Out<Handle>,
        graph: Handle,
        _: After,
        _: usize,
        params: &CUDA_KERNEL_NODE_PARAMS_v2,
    ) -> Result {
        add(&node, graph, |driver| driver.kernel_node(params))
    }

    pub fn cuGraphAddHostNode(
        node: Out<Handle>,
        graph: Handle,
        _: After,
        _: usize,
        params: &CUDA_HOST_NODE_PARAMS,
    ) -> Result {
        add(&node, graph, |_| host_node(params))
    }

    pub fn cuGraphAddChildGraphNode(
        node: Out<Handle>,
        graph: Handle,
        _: After,
        _: usize,
        child: Handle,
    ) -> Result {
        add(&node, graph, |driver| driver.child_node(child))
    }

    pub fn cuGraphAddMemAllocNode(
        node: Out<Handle>,
        graph: Handle,
        _: After,
        _: usize,
        params: Out<CUDA_MEM_ALLOC_NODE_PARAMS>,
    ) -> Result {
        let mut filled = params.get();
        add(&node, graph, |driver| driver.allocation_node(&mut filled))?;
        params.set(filled)
    }

    pub fn cuGraphAddMemFreeNode(
        node: Out<Handle>,
        graph: Handle,
        _: After,
        _: usize,
        address: u64,
    ) -> Result {
        add(&node, graph, |_| Ok(Work::Free(address)))
    }

    pub fn cuGraphAddNode(
        node: Out<Handle>,
        graph: Handle,
        _: After,
        _: usize,
        params: Out<CUgraphNodeParams>,
    ) -> Result {
        let mut filled = params.get();
        add(&node, graph, |driver| driver.any_node(&mut filled))?;
        params.set(filled)
    }

    pub fn cuGraphAddNode_v2(
        node: Out<Handle>,
        graph: Handle,
        after: After,
        _edges: *const c_void,
        count: usize,
        params: Out<CUgraphNodeParams>,
    ) -> Result {
        Self::cuGraphAddNode(node, graph, after, count, params)
    }

    pub fn cuGraphAddNode_v3(
        node: Out<Handle>,
        graph: Handle,
        after: After,
        _edges: *const c_void,
        count: usize,
        params: Out<CUgraphNodeParams>,
    ) -> Result {
        Self::cuGraphAddNode(node, graph, after, count, params)
    }

    pub fn cuGraphGetNodes(graph: Handle, nodes: Option<Out<Handle>>, count: Out<u64>) -> Result {
        with(|driver| {
            let all = driver.graphs.graphs.get(graph).or(Err(CUDA_ERROR_INVALID_VALUE))?;
            let Some(nodes) = nodes else { return count.set(all.len() as u64) };
            let padded = all.iter().copied().chain(std::iter::repeat(Handle::NULL));
            // SAFETY: the caller has room for `count` nodes.
            unsafe { nodes.set_all(padded.take(size(count.get()))) };
            count.set(count.get().min(all.len() as u64))
        })
    }

    pub fn cuGraphNodeGetType(node: Handle, kind: Out<u32>) -> Result {
        kind.set(match work_of(node)? {
            Work::Kernel(_) => CU_GRAPH_NODE_TYPE_KERNEL,
            Work::Transfer(Transfer::Copy { .. }) => CU_GRAPH_NODE_TYPE_MEMCPY,
            Work::Transfer(Transfer::Fill { .. }) => CU_GRAPH_NODE_TYPE_MEMSET,
            Work::Host(_) => CU_GRAPH_NODE_TYPE_HOST,
            Work::Graph(_) => CU_GRAPH_NODE_TYPE_GRAPH,
            Work::Allocate(_) => CU_GRAPH_NODE_TYPE_MEM_ALLOC,
            Work::Free(_) => CU_GRAPH_NODE_TYPE_MEM_FREE,
            Work::Empty => CU_GRAPH_NODE_TYPE_EMPTY,
        })
    }

    pub fn cuGraphChildGraphNodeGetGraph(node: Handle, graph: Out<Handle>) -> Result {
        let Work::Graph(child) = work_of(node)? else { return Err(CUDA_ERROR_INVALID_VALUE) };
        graph.set(child)
    }

    pub fn cuGraphMemAllocNodeGetParams(
        node: Handle,
        params: Out<CUDA_MEM_ALLOC_NODE_PARAMS>,
    ) -> Result {
        let Work::Allocate(allocation) = work_of(node)? else {
            return Err(CUDA_ERROR_INVALID_VALUE);
        };
        // SAFETY: it is all integers and raw pointers.
        let mut filled: CUDA_MEM_ALLOC_NODE_PARAMS = unsafe { std::mem::zeroed() };
        filled.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
        filled.poolProps.location = allocation.location.into();
        (filled.bytesize, filled.dptr) = (size(allocation.bytes), allocation.address);
        params.set(filled)
    }

    pub fn cuGraphMemFreeNodeGetParams(node: Handle, address: Out<u64>) -> Result {
        let Work::Free(freed) = work_of(node)? else { return Err(CUDA_ERROR_INVALID_VALUE) };
        address.set(freed)
    }
}
