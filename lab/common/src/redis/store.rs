//! The keys and values, within a limit on memory.

use std::hash::BuildHasher;
use std::hint;
use std::ops::Deref;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// What an entry costs besides its bytes, in a table that has just doubled and is half empty.
const ENTRY_COST: usize = 2 * size_of::<Entry>();

/// The write was refused, and nothing has changed.
pub struct OutOfMemory;

pub struct Store {
    entries: HashTable<Entry>,
    hasher: RandomState,
    used: usize,
    limit: usize,
}

struct Entry {
    key: Bytes,
    value: Bytes,
}

impl Store {
    pub fn new(limit: usize) -> Self {
        Self { entries: HashTable::new(), hasher: RandomState::default(), used: 0, limit }
    }

    /// Starts to bring `key`'s entry into the cache. In a large table that wait is most of a
    /// lookup's cost. Nothing depends on these reads, so the core overlaps those for several keys.
    #[inline]
    pub fn prefetch(&self, key: &[u8]) {
        if let Some(entry) = self.entries.iter_hash(self.hasher.hash_one(key)).next() {
            hint::black_box((entry.key.len(), entry.value.len()));
        }
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let entry = self.entries.find(self.hasher.hash_one(key), |entry| *entry.key == *key)?;
        Some(&entry.value)
    }

    #[inline]
    pub fn set(&mut self, key: &[u8], value: &[u8]) -> Result<(), OutOfMemory> {
        let hash = self.hasher.hash_one(key);
        let existing = self.entries.find_mut(hash, |entry| *entry.key == *key);
        let used = match &existing {
            Some(entry) => self.used - entry.value.len() + value.len(),
            None => self.used + ENTRY_COST + key.len() + value.len(),
        };
        if used > self.limit {
            return Err(OutOfMemory);
        }
        match existing {
            Some(entry) => entry.value.assign(value),
            None => {
                let entry = Entry { key: key.into(), value: value.into() };
                self.entries.insert_unique(hash, entry, |entry| self.hasher.hash_one(&*entry.key));
            }
        }
        self.used = used;
        Ok(())
    }

    /// Returns whether `key` was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let hash = self.hasher.hash_one(key);
        let Ok(found) = self.entries.find_entry(hash, |entry| *entry.key == *key) else {
            return false;
        };
        self.used -= ENTRY_COST + key.len() + found.remove().0.value.len();
        if self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to_fit(|entry| self.hasher.hash_one(&*entry.key));
        }
        true
    }
}

/// As many bytes as fit in the space that a `Box<[u8]>` and an enum's tag need anyway.
const INLINE: usize = 22;

/// A key or a value. A short one lives in the table itself: no allocation to make, and no pointer
/// to follow to another cache line.
enum Bytes {
    Inline { len: u8, bytes: [u8; INLINE] },
    Boxed(Box<[u8]>),
}

impl Bytes {
    #[inline]
    fn assign(&mut self, new: &[u8]) {
        match self {
            Self::Inline { len, bytes } if new.len() <= INLINE => {
                bytes[..new.len()].copy_from_slice(new);
                *len = new.len() as u8;
            }
            Self::Boxed(bytes) if new.len() == bytes.len() => bytes.copy_from_slice(new),
            _ => *self = new.into(),
        }
    }
}

impl From<&[u8]> for Bytes {
    fn from(source: &[u8]) -> Self {
        if source.len() > INLINE {
            return Self::Boxed(source.into());
        }
        let mut bytes = [0; INLINE];
        bytes[..source.len()].copy_from_slice(source);
        Self::Inline { len: source.len() as u8, bytes }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Self::Boxed(bytes) => bytes,
        }
    }
}
