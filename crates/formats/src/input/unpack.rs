//! Gets a file's bytes, unpacked and within the limits.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use flate2::bufread::MultiGzDecoder;
use nix::fcntl::OFlag;
use sampler_system::files::open_to_read;

use crate::limits::{LONGEST_LINE_BYTES, MOST_BYTES, TIGHTEST_PACKING};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A recording is gzip already, and may have been packed again.
const MOST_LAYERS: usize = 2;
/// Up to this size, unpacking is quick and cheap however tight the packing.
const SMALL_BYTES: u64 = 64 << 20;
/// Beyond this size a file is measured before it is kept, so that refusing it takes no memory.
const LARGE_BYTES: u64 = 256 << 20;

pub fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    let is_standard_input = path.as_os_str() == "-";
    let file = if is_standard_input {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else {
        open_to_read(path, OFlag::empty())
    };
    unpacked(load(&file.map_err(unreadable)?)?)
}

pub fn unpacked(mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    for _ in 0..MOST_LAYERS {
        if bytes.starts_with(&GZIP_MAGIC) {
            bytes = gunzip(&bytes)?;
        }
    }
    Ok(bytes)
}

fn unreadable(error: io::Error) -> anyhow::Error {
    anyhow!("cannot read it: {error}; check the name and the permissions")
}

fn check_size(size: u64) -> Result<()> {
    ensure!(size <= MOST_BYTES, "larger than the limit of {} GiB unpacked; split or filter it", MOST_BYTES >> 30);
    Ok(())
}

fn load(file: &File) -> Result<Vec<u8>> {
    let size = file.metadata().map_err(unreadable)?.len();
    check_size(size)?;
    let (mut bytes, mut source) = (Vec::new(), file.take(MOST_BYTES + 1));
    bytes.try_reserve_exact(size as usize).map_err(|error| unreadable(error.into()))?;
    source.by_ref().take(LONGEST_LINE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > LONGEST_LINE_BYTES {
        // A device may never end, and even binary profiles are full of these two bytes.
        ensure!(
            size > 0 || memchr::memchr2(b'\n', b'\r', &bytes).is_some(),
            "line 1: longer than the limit of {} MiB; check that this is a profile",
            LONGEST_LINE_BYTES >> 20
        );
        source.read_to_end(&mut bytes).map_err(unreadable)?;
    }
    check_size(bytes.len() as u64).map(|()| bytes)
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>> {
    let damaged = |error: io::Error| match error.kind() {
        io::ErrorKind::OutOfMemory => unreadable(error),
        _ => anyhow!("its gzip data is cut off or damaged ({error}); copy or record it again"),
    };
    let (mut decoder, mut bytes, mut size) = (MultiGzDecoder::new(packed), Vec::new(), 0);
    loop {
        if size > LARGE_BYTES {
            bytes.clear();
        }
        match decoder.by_ref().take(1 << 20).read_to_end(&mut bytes).map_err(damaged)? {
            0 => break,
            more => size += more as u64,
        }
        check_size(size)?;
        let packed_so_far = (packed.len() - decoder.get_ref().len()) as u64;
        ensure!(
            size <= SMALL_BYTES.max(TIGHTEST_PACKING * packed_so_far),
            "it unpacks to over {TIGHTEST_PACKING} times its size, which is the limit; if you trust it, gunzip it first"
        );
    }
    if size > LARGE_BYTES {
        MultiGzDecoder::new(packed).read_to_end(&mut bytes).map_err(damaged)?;
    }
    Ok(bytes)
}
