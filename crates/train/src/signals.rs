//! Ending a process whose environment hangs. None of this needs Python's lock, which may be held.

use std::time::Duration;

/// A SIGTERM that follows the first this closely is the same request: `timeout`, for one, signals a
/// process and then its group.
#[doc(hidden)]
pub const SAME_REQUEST: Duration = Duration::from_millis(50);

/// Lets the handler of SIGTERM that was just installed answer the first request only. The second
/// ends the process. It lasts until another handler is installed.
pub fn exit_on_second_sigterm() {
    #[cfg(unix)]
    unix::wrap_handler();
}

/// Ends this process soon after its `parent` has ended, whatever it is doing then.
pub fn exit_with_parent(parent: u32) {
    #[cfg(unix)]
    std::thread::spawn(move || {
        while std::os::unix::process::parent_id() == parent {
            std::thread::sleep(Duration::from_millis(50));
        }
        // A process that does not hang has this long to close its environment.
        std::thread::sleep(Duration::from_millis(250));
        signal_hook::low_level::exit(1)
    });
    #[cfg(not(unix))]
    let _ = parent;
}

/// `signal-hook` installs its handler once in a process, and Python replaces it after each run.
#[cfg(unix)]
#[allow(unsafe_code)]
mod unix {
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicU64, AtomicUsize};
    use std::{mem, ptr};

    use libc::{SIGTERM, c_int};

    type Handler = extern "C" fn(c_int);

    static WRAPPED: AtomicUsize = AtomicUsize::new(0);
    /// The millisecond of the first request, or 0.
    static FIRST: AtomicU64 = AtomicU64::new(0);

    pub fn wrap_handler() {
        let ours = handle as Handler as usize;
        // SAFETY: zeros are a valid `sigaction`, both pointers are valid or null, and `handle` has the
        // signature that the flags call for.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(SIGTERM, ptr::null(), &mut action);
            let is_foreign = ![libc::SIG_DFL, libc::SIG_IGN, ours].contains(&action.sa_sigaction);
            if is_foreign && action.sa_flags & libc::SA_SIGINFO == 0 {
                FIRST.store(0, SeqCst);
                WRAPPED.store(mem::replace(&mut action.sa_sigaction, ours), SeqCst);
                libc::sigaction(SIGTERM, &action, ptr::null_mut());
            }
        }
    }

    extern "C" fn handle(signal: c_int) {
        // SAFETY: a signal handler may call `clock_gettime` and `_exit`, and `WRAPPED` was set to a
        // `Handler` before this one was installed.
        unsafe {
            let mut time: libc::timespec = mem::zeroed();
            libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
            let now = 1 + 1000 * time.tv_sec as u64 + time.tv_nsec as u64 / 1_000_000;
            match FIRST.compare_exchange(0, now, SeqCst, SeqCst) {
                Ok(_) => mem::transmute::<usize, Handler>(WRAPPED.load(SeqCst))(signal),
                Err(first) if now < first + super::SAME_REQUEST.as_millis() as u64 => {}
                Err(_) => libc::_exit(128 + signal),
            }
        }
    }
}
