//! An eBPF array that the host writes through memory, with no system call.
#![allow(unsafe_code, reason = "mmap")]

use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{Ordering, fence};

use anyhow::Result;
use aya::maps::MapData;
use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};

pub(super) struct SharedArray<T> {
    memory: MmapRaw,
    element: PhantomData<T>,
}

impl<T: Pod> SharedArray<T> {
    pub fn new(map: &MapData, length: usize) -> Result<Self> {
        let memory = MmapOptions::new().len(length * size_of::<T>()).map_raw(map.fd().as_fd().as_raw_fd())?;
        Ok(Self { memory, element: PhantomData })
    }

    pub fn len(&self) -> usize {
        self.memory.len() / size_of::<T>()
    }

    /// Stores `value`, after all earlier stores are visible to the programs.
    pub fn set(&mut self, index: usize, value: T) {
        assert!(index < self.len());
        fence(Ordering::Release);
        // SAFETY: the index is within the mapping, which is aligned to a page.
        unsafe { self.memory.as_mut_ptr().cast::<T>().add(index).write_volatile(value) }
    }
}
