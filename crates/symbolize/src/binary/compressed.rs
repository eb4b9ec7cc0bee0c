//! Unpacks compressed debug data, within bounds.

use std::io::Read;

use object::LittleEndian as LE;
use object::elf::{self, CompressionHeader64};

/// The most that one compressed section may grow to.
const MAX_UNPACKED_BYTES: u64 = 4 << 30;
/// Real debug data shrinks by less than 20 times; a bomb by far more.
const MAX_COMPRESSION_RATIO: u64 = 200;

/// A section that is marked as compressed, or else one in the old `.zdebug` form.
pub(super) fn decompress(stored: &[u8], has_elf_header: bool) -> Option<Vec<u8>> {
    let (algorithm, size, packed) = if has_elf_header {
        let (header, packed) = object::from_bytes::<CompressionHeader64<LE>>(stored).ok()?;
        (header.ch_type.get(LE), header.ch_size.get(LE), packed)
    } else {
        let (size, packed) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        (elf::ELFCOMPRESS_ZLIB, u64::from_be_bytes(*size), packed)
    };
    let unpacked = match algorithm {
        elf::ELFCOMPRESS_ZLIB => unpack(flate2::bufread::ZlibDecoder::new(packed), packed.len(), size),
        elf::ELFCOMPRESS_ZSTD => unpack(ruzstd::decoding::StreamingDecoder::new(packed).ok()?, packed.len(), size),
        _ => None,
    };
    unpacked.filter(|bytes| bytes.len() as u64 == size)
}

/// Reads a decompressor to its end, unless it yields more than real data would.
pub fn unpack(decoder: impl Read, packed_bytes: usize, expected_bytes: u64) -> Option<Vec<u8>> {
    let limit = (packed_bytes as u64).saturating_mul(MAX_COMPRESSION_RATIO).clamp(1 << 20, MAX_UNPACKED_BYTES);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(usize::try_from(expected_bytes.min(limit)).ok()?).ok()?;
    decoder.take(limit + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= limit).then_some(bytes)
}
