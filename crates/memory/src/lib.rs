//! Large arrays: whether they fit, asked before any is made, and huge pages for them. Filling a
//! fresh array is mostly page faults, and those cut them.

#[cfg(any(target_os = "linux", all(test, unix)))]
mod cgroup;

use sysinfo::{MemoryRefreshKind, System};

/// The bytes in a huge page.
pub const HUGE_PAGE: usize = 2 << 20;

/// Says why `what` cannot be had, if this machine, its container or this process cannot spare so many
/// more `bytes`. They are a float, so that a product of a user's numbers cannot overflow.
pub fn check(bytes: f64, what: impl FnOnce() -> String) -> Result<(), String> {
    // Asking the system takes longer than a small job.
    if bytes < 1e8 {
        return Ok(());
    }
    let needs =
        |cause: &str| format!("{} needs about {:.1} GB of memory{cause}", what(), bytes / 1e9);
    if let Ok(mut system) = System::new() {
        system.refresh_memory_specifics(MemoryRefreshKind::everything());
        // Other systems compress memory and grow their swap, so what they call free says little.
        let linux = cfg!(target_os = "linux");
        let memory = if linux {
            system.available_memory() + system.free_swap()
        } else {
            system.total_memory()
        };
        if memory > 0 && bytes > memory as f64 {
            return Err(needs(&format!("; this machine has {:.1} to spare", memory as f64 / 1e9)));
        }
    }
    #[cfg(target_os = "linux")]
    if let Some(spare) = cgroup::spare("/proc/self".as_ref()).filter(|&spare| bytes > spare as f64)
    {
        let spare = spare as f64 / 1e9;
        return Err(needs(&format!("; this process's container or job has {spare:.1} to spare")));
    }
    // Reserving touches no page, and fails under a limit such as `ulimit -v`.
    let reserved = std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes as usize);
    reserved.map_err(|_| needs(", more than this process may take"))
}

/// A vector of `len` zeros.
pub fn zeros<T: bytemuck::Zeroable>(len: usize) -> Vec<T> {
    advised(bytemuck::zeroed_vec(len))
}

/// An empty vector with room for `capacity` items.
pub fn room<T>(capacity: usize) -> Vec<T> {
    advised(Vec::with_capacity(capacity))
}

/// The items of `items`, whose number is known in advance.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut vector = room(items.len());
    vector.extend(items);
    vector
}

/// Asks for the cache line at `address` without waiting for it. Any address will do.
#[inline(always)]
#[allow(clippy::not_unsafe_ptr_arg_deref)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

fn advised<T>(vector: Vec<T>) -> Vec<T> {
    #[cfg(target_os = "linux")]
    {
        let start = vector.as_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let bytes = (vector.capacity() * size_of::<T>()).saturating_sub(skipped);
        if bytes >= HUGE_PAGE {
            // SAFETY: the range lies inside the vector's allocation, and this advice changes only
            // the size of its pages, never their contents. A refusal leaves small pages.
            unsafe {
                let first = start.add(skipped).cast_mut().cast();
                libc::madvise(first, bytes / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE);
            }
        }
    }
    vector
}
