//! Seeded damage to a real library must never make a reader panic, overflow or run on.

use sampler_symbolize::FileAddress;
use sampler_symbolize::binary::Elf;
use sampler_walker::mix;

use crate::fuzzing::elf::{library, read_everything};

#[test]
fn no_damage_upsets_a_reader() {
    let whole = library();
    let elf = Elf::from_bytes(whole.clone()).unwrap();
    let text = elf.section(".text").unwrap();
    let addresses: Vec<_> = (text.address - 32..text.address + text.size).step_by(4).map(FileAddress).collect();
    let names = read_everything(elf, &addresses);
    for name in ["Py_GetVersion", "twice", "puts@plt"] {
        assert!(names.iter().any(|found| found == name), "no {name} in {names:?}");
    }
    for seed in 1..=1000 {
        let mut state = seed;
        let mut below = |limit: usize| {
            state = mix(state, seed << 32);
            state as usize % limit
        };
        let mut bytes = whole.clone();
        for _ in 0..1 + below(24) {
            let (start, length) = (below(bytes.len() - 8), [1, 1, 4, 8][below(4)]);
            bytes[start..start + length].fill([0, 0x7f, 0x80, 0xff, below(256) as u8][below(5)]);
        }
        if let Ok(elf) = Elf::from_bytes(bytes) {
            read_everything(elf, &addresses);
        }
    }
}

#[test]
fn the_last_address_of_all_has_no_name() {
    assert!(read_everything(Elf::from_bytes(library()).unwrap(), &[FileAddress(u64::MAX)]).is_empty());
}
