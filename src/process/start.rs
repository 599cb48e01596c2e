//! A shorter start on Linux, since every call to `terraform` pays for it.

use std::ffi::c_int;
use std::os::fd::IntoRawFd;
use std::process::ExitCode;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;

/// Does for `main` what Rust's runtime would, but for a message on stack overflow. To prepare that, the
/// runtime reads `/proc/self/maps` and maps a second stack.
pub fn without_runtime(main: fn() -> ExitCode) -> c_int {
    for stream in 0..=2 {
        // SAFETY: F_GETFD takes no argument, and only fails on a closed descriptor.
        if unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1 && Errno::last() == Errno::EBADF {
            // Otherwise the next file that we open would receive our messages. It gets the lowest free number.
            let _ = open("/dev/null", OFlag::O_RDWR, Mode::empty()).map(IntoRawFd::into_raw_fd);
        }
    }
    super::signals::ignore(Signal::SIGPIPE);
    let code = main();
    // An `ExitCode` can only be compared. `exit` flushes stdout.
    std::process::exit((0..=u8::MAX).find(|it| ExitCode::from(*it) == code).map_or(1, c_int::from))
}

// The progress bar calls `pow` and SQLite calls `log`. With these two, the maths library need not be loaded.

// SAFETY: it has the C function's signature and meaning.
#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}

// SAFETY: as above.
#[unsafe(no_mangle)]
extern "C" fn log(number: f64) -> f64 {
    libm::log(number)
}
