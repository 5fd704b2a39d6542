//! The library that holds a workload to its limits.

#![no_std]

#[cfg(kerf_preload)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
