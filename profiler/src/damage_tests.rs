//! Seeded damage to a real library must never make a reader panic, overflow or run on.

use std::process::Command;

use sampler_ebpf::mix;

use crate::binary::{Contents, Elf, Module};
use crate::ids::FileAddress;
use crate::symbols::{self, Resolved, Search};
use crate::unwind::{MachineCode, Table, guesses};

const SOURCE: &str = "#include <stdio.h>
    static inline int twice(int n) { return puts(\"\") + 2 * n; }
    int Py_GetVersion(int n) { volatile char room[n]; room[0] = twice(n); return twice(room[0]); }
    char _PyRuntime[2048] = \"xdebugpy\\0\\0\\15\\3\";";

fn library() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.c"), SOURCE).unwrap();
    let options = ["-O2", "-g", "-shared", "-fPIC", "-Wl,-z,noseparate-code", "a.c"];
    assert!(Command::new("cc").args(options).current_dir(&folder).status().unwrap().success());
    std::fs::read(folder.path().join("a.out")).unwrap()
}

/// Runs every reader, and gives the names found.
fn read_everything(bytes: Vec<u8>, addresses: &[FileAddress]) -> Vec<String> {
    let Ok(elf) = Elf::from_bytes(bytes) else { return Vec::new() };
    crate::python::detect(&elf, "library");
    let mut table = Table::new(&elf);
    for &address in addresses.iter().step_by(16) {
        if let Some((chunk, _)) = table.locate(address) {
            assert_eq!(table.build(&elf, chunk)[0].offset, 0);
        }
        if let Some((start, bytes)) = elf.segment_around(address) {
            let function_start = || symbols::function_start(&elf, address).map(|start| start.0);
            assert!(!guesses(MachineCode { start: start.0, bytes }, address.0, false, function_start).is_empty());
        }
    }
    let module = Module { path: "library".into(), root: None, contents: Contents::Elf(elf) };
    let resolved = symbols::resolve(&module, addresses, &Search::default(), &mut Vec::new());
    assert_eq!(resolved.len(), addresses.len());
    let frames = resolved
        .into_iter()
        .flat_map(|resolved| if let Resolved::Named(frames) = resolved { frames } else { Vec::new() });
    frames.map(|frame| frame.name).collect()
}

#[test]
fn no_damage_upsets_a_reader() {
    let whole = library();
    let elf = Elf::from_bytes(whole.clone()).unwrap();
    let text = elf.section(".text").unwrap();
    let addresses: Vec<_> = (text.address - 32..text.address + text.size).step_by(4).map(FileAddress).collect();
    let names = read_everything(whole.clone(), &addresses);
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
        read_everything(bytes, &addresses);
    }
}
