//! A slice that several threads write at once, each at places of its own.

use std::marker::PhantomData;

pub struct SharedSlice<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: the slice is borrowed exclusively, and each method makes its caller keep threads apart.
unsafe impl<T: Send> Sync for SharedSlice<'_, T> {}

impl<'a, T: Copy> SharedSlice<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// Starts fetching the place `at`.
    #[inline(always)]
    pub fn prefetch(&self, at: usize) {
        valiter_memory::prefetch(self.start.wrapping_add(at));
    }

    /// Writes `values` from the place `at` on.
    ///
    /// # Safety
    ///
    /// No other thread may use those places while the slice is shared.
    #[inline(always)]
    pub unsafe fn write(&self, at: usize, values: &[T]) {
        assert!(at <= self.len && values.len() <= self.len - at);
        // SAFETY: the places lie inside the slice, which nothing else borrows, and are the caller's.
        unsafe { self.start.add(at).copy_from_nonoverlapping(values.as_ptr(), values.len()) }
    }
}
