//! An eBPF array that the recorder writes through memory, with no system call.
#![allow(unsafe_code, reason = "mmap")]

use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{Ordering, fence};

use anyhow::{Result, bail};
use aya::maps::{Map, MapData};
use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};

pub struct SharedArray<T> {
    memory: MmapRaw,
    /// Programs that load later refer to the array by its descriptor.
    _map: Option<MapData>,
    element: PhantomData<T>,
}

impl<T: Pod> SharedArray<T> {
    #[cfg(test)]
    pub fn unshared(length: usize) -> Self {
        Self {
            memory: memmap2::MmapMut::map_anon(length * size_of::<T>()).unwrap().into(),
            _map: None,
            element: PhantomData,
        }
    }

    pub(super) fn of(map: Map, length: usize) -> Result<Self> {
        let Map::Array(map) = map else { bail!("not an array") };
        let memory = MmapOptions::new().len(length * size_of::<T>()).map_raw(map.fd().as_fd().as_raw_fd())?;
        Ok(Self { memory, _map: Some(map), element: PhantomData })
    }

    pub(super) fn len(&self) -> usize {
        self.memory.len() / size_of::<T>()
    }

    /// Only for an array that the programs do not write to.
    pub(super) fn as_slice(&self) -> &[T] {
        // SAFETY: the programs only read the array, and `set` cannot be called during the borrow.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.len()) }
    }

    /// A program may be writing to it, so its words may be of different moments.
    pub fn get(&self, index: usize) -> T {
        assert!(index < self.len());
        // SAFETY: the index is within the mapping, which is aligned to a page, and any bytes are a valid `T`.
        unsafe { self.memory.as_ptr().cast::<T>().add(index).read_volatile() }
    }

    /// Stores `value`, after all earlier stores are visible to the programs.
    pub fn set(&mut self, index: usize, value: T) {
        assert!(index < self.len());
        fence(Ordering::Release);
        // SAFETY: the index is within the mapping, which is aligned to a page.
        unsafe { self.memory.as_mut_ptr().cast::<T>().add(index).write_volatile(value) }
    }
}
