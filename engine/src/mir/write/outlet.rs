//! Passing long output on as it is made.

/// Either takes all that a buffer holds and clears it, or leaves it alone.
pub type Consumer<'a> = &'a mut dyn FnMut(&mut Vec<u8>);

/// Offers a buffer to a consumer whenever it has grown by a part, so that a huge function's text need not be whole in memory.
#[derive(Default)]
pub struct Outlet<'a> {
    consumer: Option<Consumer<'a>>,
    /// How long the buffer was after the last offer.
    left: usize,
    /// How many bytes the consumer has taken.
    pub(super) taken: usize,
}

impl<'a> Outlet<'a> {
    /// Enough that passing it on costs little, and little enough to stay in the cache.
    pub(super) const PART_BYTES: usize = 1 << 19;

    /// An outlet to `consumer`. The default has none.
    pub fn new(consumer: Consumer<'a>) -> Self {
        Self { consumer: Some(consumer), ..Self::default() }
    }

    /// Call it between lines.
    #[inline]
    pub fn offer(&mut self, buffer: &mut Vec<u8>) {
        let len = buffer.len();
        if len >= self.left + Self::PART_BYTES
            && let Some(consumer) = &mut self.consumer
        {
            consumer(buffer);
            (self.left, self.taken) = (buffer.len(), self.taken + len - buffer.len());
        }
    }
}
