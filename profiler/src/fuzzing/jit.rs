//! The files that name generated code.

use sampler_symbolize::FileAddress;
use sampler_symbolize::symbols::{JitEntry, JitHistory, jitdump, perf_map};

use super::owned;

fn names_something(read: impl FnOnce(&mut dyn FnMut(JitEntry))) -> bool {
    let addresses = [0, 0x10, 0x20, 0x7f00_0000_1000, u64::MAX].map(FileAddress);
    let questions = addresses.map(|address| [0, 2, u64::MAX].map(|time_ns| (address, time_ns)));
    let mut history = JitHistory::new(questions.as_flattened());
    read(&mut |entry| history.add(entry.start, entry.size, entry.time_ns.unwrap_or(entry.end_offset), entry.name));
    history.answers().iter().any(Option::is_some)
}

pub fn map(input: &[u8]) -> bool {
    names_something(|visit| drop(perf_map::read(input, visit).unwrap()))
}

pub fn map_seeds() -> Vec<Vec<u8>> {
    owned(&["7f0000001000 1c0 JS:*hot hot.js:1:13\n10 20 b\n", "\u{feff}0x10\t0x20  größe \r\n\r\n# note\r\n0x20"])
}

pub fn dump(input: &[u8]) -> bool {
    names_something(|visit| drop(jitdump::read(input, visit).unwrap()))
}

/// A header, a load, a record that is passed over, and a move.
pub fn dump_seeds() -> Vec<Vec<u8>> {
    let seed = |flags, name: &[u8; 8]| {
        let records: [&[u64]; 4] = [
            &[1 << 32 | 0x4a69_5444, 62 << 32 | 40, 0, 0, flags],
            &[72 << 32, 1, 0, 0x10, 0x10, 8, 0, u64::from_le_bytes(*name), 0xc3],
            &[32 << 32 | 2, 2, 0x10, 0],
            &[64 << 32 | 1, 3, 0, 0x20, 0x10, 0x20, 8, 0],
        ];
        records.concat().into_iter().flat_map(u64::to_le_bytes).collect()
    };
    vec![seed(0, b"JS:*hot\0"), seed(1, b"_Z3hotv\0")]
}
