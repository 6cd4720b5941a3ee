//! A queue of bytes.

use std::ops::Deref;
use std::{fmt, io, mem};

/// Bytes that join at the back and leave at the front. It dereferences to those still waiting.
#[derive(Default)]
pub struct Buffer {
    /// The queue is `bytes[start..end]`. What lies beyond stays initialised, so that a read can
    /// go straight into it with no zeroing and no `unsafe`.
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl Buffer {
    /// An empty buffer that owns no memory yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty buffer that takes `size` bytes without allocating again.
    pub fn with_room(size: usize) -> Self {
        Self { bytes: vec![0; size], start: 0, end: 0 }
    }

    /// How much memory the buffer holds on to.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// Copies `bytes` to the back.
    #[inline]
    pub fn extend(&mut self, bytes: &[u8]) {
        match self.bytes[self.end..].get_mut(..bytes.len()) {
            Some(room) => room.copy_from_slice(bytes),
            None => self.grow_by(bytes),
        }
        self.end += bytes.len();
    }

    /// Moves all of `other` to the back. An empty buffer trades memory with it and copies nothing.
    #[inline]
    pub fn append(&mut self, other: &mut Self) {
        if self.is_empty() {
            mem::swap(self, other);
        } else {
            self.extend(other);
            other.clear();
        }
    }

    /// Lends `read` room for `size` bytes at the back, and keeps as many as it says it wrote.
    #[inline]
    pub fn fill(
        &mut self,
        size: usize,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.bytes.len() < self.end + size {
            self.reclaim_front();
            self.bytes.resize(self.end + size, 0);
        }
        let count = read(&mut self.bytes[self.end..][..size])?;
        self.end += count.min(size);
        Ok(count)
    }

    /// Drops `count` bytes from the front.
    ///
    /// # Panics
    /// If fewer than that are waiting.
    #[inline]
    pub fn consume(&mut self, count: usize) {
        assert!(count <= self.len(), "consumed more than the buffer holds");
        self.start += count;
        if self.start == self.end {
            self.clear();
        }
    }

    /// Drops all but the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.end = self.start + len.min(self.len());
    }

    /// Drops every byte and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        (self.start, self.end) = (0, 0);
    }

    /// Gives memory back if most of it is unused. An empty buffer gives back all of it.
    #[inline]
    pub fn shrink(&mut self) {
        // Growth doubles, so waiting for an eighth keeps the two from undoing each other.
        if self.len() * 8 < self.capacity() {
            *self = Self::from(&self[..]);
        }
    }

    #[cold]
    fn grow_by(&mut self, bytes: &[u8]) {
        self.reclaim_front();
        self.bytes.truncate(self.end);
        self.bytes.extend_from_slice(bytes);
    }

    /// Slides the queue to the front, but only once more bytes have left than would have to move.
    /// Sliding every time would make a long queue that drains slowly cost quadratic time.
    fn reclaim_front(&mut self) {
        if self.start >= self.len() {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.len());
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }
}

impl From<&[u8]> for Buffer {
    fn from(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec(), start: 0, end: bytes.len() }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}
