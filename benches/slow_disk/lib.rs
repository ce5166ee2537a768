//! A library for `LD_PRELOAD` that makes each sync take 2 ms longer, as on a network disk.

use std::ffi::{c_int, c_long};
use std::time::Duration;

const DELAY: Duration = Duration::from_millis(2);

fn sync_slowly(system_call: c_long, file: c_int) -> c_int {
    std::thread::sleep(DELAY);
    // SAFETY: both calls take one file descriptor, and fail cleanly if it is not open.
    unsafe { libc::syscall(system_call, file) as c_int }
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(file: c_int) -> c_int {
    sync_slowly(libc::SYS_fsync, file)
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(file: c_int) -> c_int {
    sync_slowly(libc::SYS_fdatasync, file)
}
