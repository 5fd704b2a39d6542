//! NVIDIA's own Python clients, unmodified.

use crate::machine::Machine;
use crate::programs;

#[test]
fn cuda_bindings_and_pynvml_see_the_limit_with_either_default_stream() {
    let machine = Machine::new();
    for per_thread in ["0", "1"] {
        let tenant = machine.tenant();
        let mut python =
            tenant.command(programs::installed("KERF_TEST_PYTHON", "python/bin/python"));
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/limiter/client.py"));
        assert_eq!(
            programs::stdout(python.env("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", per_thread)),
            "cuda 4096 2348\nCUDA_ERROR_OUT_OF_MEMORY CUDA_ERROR_OUT_OF_MEMORY\nnvml 4096 2348\n"
        );
    }
}
