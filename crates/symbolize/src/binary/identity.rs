//! What tells one build of a program or library from another.

use super::Elf;

const MAX_BUILD_ID_BYTES: usize = 64;
/// A larger file's checksum is of so many evenly spaced pieces, which bounds its cost.
const PIECES: usize = 64;
const PIECE_BYTES: usize = 64 << 10;

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The build id in hexadecimal, or `CHECKSUM-SIZE` for a file that was linked without one. It is empty
/// if such a file has been written over.
pub(super) fn identity(elf: &Elf) -> String {
    match &elf.build_id {
        Some(id) => hex(&id[..id.len().min(MAX_BUILD_ID_BYTES)]),
        None if elf.has_changed() => String::new(),
        None => {
            let (data, mut checksum) = (elf.data(), crc32fast::Hasher::new());
            for stretch in data.chunks(data.len().div_ceil(PIECES).max(1)) {
                checksum.update(&stretch[..stretch.len().min(PIECE_BYTES)]);
            }
            elf.release();
            format!("{:08x}-{}", checksum.finalize(), data.len())
        }
    }
}
