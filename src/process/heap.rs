//! Mapping the heap of a short command in one call, which takes less time than the sixty page faults that it saves.

use std::hint::black_box;

/// Under the size from which glibc gives an allocation a mapping of its own.
const BLOCK_BYTES: usize = 120 << 10;

#[allow(unsafe_code, reason = "madvise has no safe form")]
pub fn prepare() {
    let mut blocks = [(); 2].map(|()| Vec::<u8>::with_capacity(BLOCK_BYTES));
    // With this above them, the blocks stay in the heap when they are freed.
    black_box(Vec::<u8>::with_capacity(4096)).leak();
    for block in &mut blocks {
        let page = block.as_mut_ptr().map_addr(|address| address & !4095);
        // SAFETY: This advice changes no content. A kernel that does not know it returns an error, and faults as usual.
        unsafe { libc::madvise(page.cast(), BLOCK_BYTES, libc::MADV_POPULATE_WRITE) };
    }
}
