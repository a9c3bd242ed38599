//! Asks the processor for memory some steps before a loop needs it.
//!
//! A policy's order jumps all over the agents, so the processor cannot guess what comes next, and a
//! large round would spend much of its time waiting. These are hints: they change no result.

use std::sync::Arc;

const CACHE_LINE: usize = 64;

/// An `Arc` keeps its two counts just before its value.
const COUNTS: usize = 2 * size_of::<usize>();

/// The cache to fetch into. `branches` counts from the nearest, unlike C compilers.
const NEAREST_CACHE: i32 = 0;

/// How many steps a fetch is given to arrive.
const LEAD: usize = 6;

/// One step of a loop, with a view of those to come.
pub struct Step<'a, T> {
    /// The item to work on.
    pub item: &'a T,
    from_item: &'a [T],
}

impl<'a, T> Step<'a, T> {
    /// A later item, far enough ahead for that many fetches in a row to arrive. What is fetched for
    /// it at 2 can be read at 1, to fetch what that points at.
    #[inline]
    pub fn ahead(&self, fetches: usize) -> Option<&'a T> {
        ahead(self.from_item, fetches)
    }
}

/// Like [`Step::ahead`], for a loop that has these items still to do.
#[inline]
pub fn ahead<T>(remaining: &[T], fetches: usize) -> Option<&T> {
    remaining.get(fetches * LEAD)
}

/// A step for each item, in order.
#[inline]
pub fn steps<T>(items: &[T]) -> impl Iterator<Item = Step<'_, T>> {
    items.iter().enumerate().map(|(at, item)| Step { item, from_item: &items[at..] })
}

/// Fetches a value, but nothing that it points at.
#[inline]
pub fn value<T: ?Sized>(value: &T) {
    bytes(std::ptr::from_ref(value).cast(), size_of_val(value));
}

/// Fetches the first bytes at an address.
#[inline]
pub fn address<T>(address: *const T) {
    bytes(address.cast(), 1);
}

/// Fetches what cloning an `Arc` touches.
#[inline]
pub fn counts<T: ?Sized>(shared: &Arc<T>) {
    bytes(Arc::as_ptr(shared).cast::<u8>().wrapping_sub(COUNTS), 1);
}

/// Fetches an `Arc`'s counts and its value.
#[inline]
pub fn shared<T>(shared: &Arc<T>) {
    bytes(Arc::as_ptr(shared).cast::<u8>().wrapping_sub(COUNTS), COUNTS + size_of::<T>());
}

#[inline(always)]
fn bytes(start: *const u8, len: usize) {
    let fetch =
        |offset| branches::prefetch_read_data::<u8, NEAREST_CACHE>(start.wrapping_add(offset));
    (0..len.div_ceil(CACHE_LINE)).for_each(|line| fetch(line * CACHE_LINE));
    // A value that starts inside a line may reach into one more.
    if len > 1 {
        fetch(len - 1);
    }
}
