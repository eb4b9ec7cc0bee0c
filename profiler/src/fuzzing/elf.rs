//! An ELF file through all that reads one: unwind tables, code analysis, Go's table, symbols and DWARF.

use std::process::Command;

use sampler_symbolize::FileAddress;
use sampler_symbolize::allocator::ProbeSites;
use sampler_symbolize::binary::{Contents, Elf, Module};
use sampler_symbolize::symbols::{self, Resolved, Search};
use sampler_symbolize::unwind::{MachineCode, Table, guesses};

const SOURCE: &str = "#include <stdio.h>
    static inline int twice(int n) { return puts(\"\") + 2 * n; }
    int Py_GetVersion(int n) { volatile char room[n]; room[0] = twice(n); return twice(room[0]); }
    char _PyRuntime[2048] = \"xdebugpy\\0\\0\\15\\3\";";

/// A real Go program is too large to mutate well, so this is a table of one function.
const GO_SOURCE: &str = r#"asm(".text; sub $24, %rsp; .fill 56, 1, 0x90; add $24, %rsp; ret;"
    ".section .gopclntab, \"a\"; 0: .long 0xfffffff1, 0x08010000; .quad 1, 0, 0, 1f - 0b, 0, 0, 2f - 0b, 3f - 0b;"
    "1: .asciz \"main.work\"; 2: .byte 0, 2, 4, 48, 60, 47, 1, 0;"
    "3: .long 0, 12, 65, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0; .text");"#;

const ALLOCATOR_SOURCE: &str = "void *tc_malloc(long n) { return n ? (void *)n : 0; } void free(void *p) {}
    void *_Znwm(long n) { return n > 8 ? tc_malloc(n) : 0; }";

const OLD_PYTHON_SOURCE: &str = r#"void abort(void) __attribute__((cold));
    const char ending[] = ".cpython-39-x86_64"; char _PyRuntime[64], PyCode_Type[8];
    const char *Py_GetVersion(void) { return ending; }
    int _PyEval_EvalFrameDefault(int n) { _Alignas(64) volatile char a[n], b[64]; if (n < 0) abort(); return *a + *b; }
    int _ZN4some5space4workIiEEvT_(int n) { return n; }"#;

fn compiled(source: &str, options: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.c"), source).unwrap();
    let common = ["-O2", "-shared", "-fPIC", "-Wl,-z,noseparate-code", "a.c"];
    assert!(Command::new("cc").args(common).args(options).current_dir(&folder).status().unwrap().success());
    std::fs::read(folder.path().join("a.out")).unwrap()
}

#[cfg(test)]
pub fn library() -> Vec<u8> {
    compiled(SOURCE, &["-g"])
}

pub fn seeds() -> Vec<Vec<u8>> {
    let small = |source, options: &[&str]| compiled(source, &[&["-nostdlib", "-Wl,-z,norelro"], options].concat());
    vec![
        small(SOURCE, &["-g"]),
        small(ALLOCATOR_SOURCE, &["-w"]),
        small(SOURCE, &["-gdwarf-4", "-gz", "-fno-asynchronous-unwind-tables"]),
        small(OLD_PYTHON_SOURCE, &["-s", "-Wl,--hash-style=sysv,-e,Py_GetVersion"]),
        small(OLD_PYTHON_SOURCE, &["-gsplit-dwarf", "-g", "-Wl,--no-eh-frame-hdr"]),
        small(GO_SOURCE, &["-s"]),
    ]
}

pub fn run(bytes: &[u8]) -> bool {
    let Ok(elf) = Elf::from_bytes(bytes.to_vec()) else { return false };
    let code = elf.code_range();
    let text = elf.section(".text").map_or(code.start, |text| text.address);
    let near_text = (0..32).map(|index| text.wrapping_sub(32).wrapping_add(5 * index));
    let mut addresses: Vec<_> = near_text.chain([elf.entry.0, code.end.wrapping_sub(1)]).map(FileAddress).collect();
    addresses.sort_unstable();
    !read_everything(elf, &addresses).is_empty()
}

/// Runs every reader, and gives the names found.
pub fn read_everything(elf: Elf, addresses: &[FileAddress]) -> Vec<String> {
    sampler_record::runtime::python::detect(&elf, "library");
    ProbeSites::of(&elf, true);
    let mut table = Table::new(&elf);
    for &address in addresses.iter().step_by(16) {
        if let Some((chunk, _)) = table.locate(address) {
            let rows = table.build(&elf, chunk);
            assert!(rows[0].offset == 0 && rows.is_sorted_by(|left, right| left.offset < right.offset));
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
