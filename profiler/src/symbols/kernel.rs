//! Names kernel addresses from `/proc/kallsyms`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::thread::{self, JoinHandle};

use super::demangle::demangle;
use super::{Resolved, named};
use crate::ids::FileAddress;

/// The kernel takes a tenth of a second to list its symbols, so they are read beside the recording.
pub struct KernelSymbols(JoinHandle<Table>);

#[derive(Default)]
struct Table {
    /// Addresses, in order, and where each name starts.
    symbols: Vec<(u64, u32)>,
    /// Each ends with a line break.
    names: Vec<u8>,
}

impl KernelSymbols {
    /// `prepare` runs first, on the new thread.
    pub fn start_reading(prepare: fn()) -> Self {
        Self(thread::spawn(move || {
            prepare();
            File::open("/proc/kallsyms")
                .map(|file| Table::read(BufReader::with_capacity(1 << 16, file)))
                .unwrap_or_default()
        }))
    }

    pub fn resolve(self, addresses: &[FileAddress], warnings: &mut Vec<String>) -> Vec<Resolved> {
        let table = self.0.join().unwrap_or_default();
        if table.symbols.is_empty() {
            warnings.push("/proc/kallsyms shows no addresses, so kernel frames have no names; grant CAP_SYSLOG, and see sysctl kernel.kptr_restrict".to_owned());
        }
        // An address is not printed, since it would give away where the kernel is loaded.
        addresses.iter().map(|address| table.name(address.0).map_or(Resolved::Unnamed(FileAddress(0)), named)).collect()
    }
}

impl Table {
    fn read(mut list: impl BufRead) -> Self {
        let mut table = Self::default();
        let mut line = Vec::new();
        while list.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            if let Some((address, name)) = parse(&line) {
                table.symbols.push((address, table.names.len() as u32));
                table.names.extend(name.iter().chain(b"\n"));
            }
            line.clear();
        }
        table.symbols.sort();
        table
    }

    fn name(&self, address: u64) -> Option<String> {
        const LARGEST_FUNCTION_BYTES: u64 = 1 << 20;
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.0 <= address)];
        let start = before.last().filter(|symbol| address - symbol.0 < LARGEST_FUNCTION_BYTES)?.0;
        let aliases = before.iter().rev().take_while(|symbol| symbol.0 == start);
        let names = aliases.filter_map(|symbol| self.names[symbol.1 as usize..].split(|&byte| byte == b'\n').next());
        // Markers such as `__entry_text_start` share a function's address.
        names
            .min_by_key(|name| name.ends_with(b"_start") || name.ends_with(b"_end") || name.ends_with(b"text"))
            .map(demangle)
    }
}

/// A line such as `ffffffff81000000 T name\t[module]`, if it is a function's.
fn parse(line: &[u8]) -> Option<(u64, &[u8])> {
    let (address, [b' ', b't' | b'T' | b'w' | b'W', b' ', rest @ ..]) = line.split_at_checked(16)? else { return None };
    let address = u64::from_str_radix(str::from_utf8(address).ok()?, 16).ok().filter(|&address| address != 0)?;
    let name = rest.split(u8::is_ascii_whitespace).next()?;
    (!name.starts_with(b"__pfx_")).then_some((address, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_win_over_markers_and_data() {
        let list = "ffffffff81000000 T entry\nffffffff81000000 T __entry_text_start\nffffffff81000010 d data\nffffffffc0000000 t probe.cold\t[driver]\n";
        let table = Table::read(list.as_bytes());
        let names = [0xffff_ffff_8000_0000, 0xffff_ffff_8100_0020, 0xffff_ffff_9000_0000, 0xffff_ffff_c000_0004]
            .map(|address| table.name(address));
        assert_eq!(names, [None, Some("entry".to_owned()), None, Some("probe".to_owned())]);
    }
}
