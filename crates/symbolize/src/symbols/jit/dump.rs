//! Reads a jitdump file, the format of `tools/perf/Documentation/jitdump-specification.txt` in Linux.

use std::io::{self, BufRead, ErrorKind, Read};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Entry;
use crate::symbols::demangle::demangle;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: u64 = 40;
/// The flag that says that timestamps are the CPU's own counter.
const ARCH_TIMESTAMP: u64 = 1;
const RECORD_HEADER_BYTES: u64 = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;

const MAX_NAME_BYTES: u64 = 4 << 10;
/// For the names that are kept in case their code moves.
const MAX_KEPT_BYTES: usize = 128 << 20;

/// Gives `visit` each entry in turn. The result is the damage that ended the reading, if any.
pub fn read(mut dump: impl BufRead, visit: &mut dyn FnMut(Entry)) -> io::Result<Option<String>> {
    match read_records(&mut dump, visit) {
        // The runtime may be in the middle of writing the last record.
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn read_records(dump: &mut impl BufRead, visit: &mut dyn FnMut(Entry)) -> io::Result<String> {
    let [magic_and_version, size_and_machine, _pid, _timestamp, flags] = words(dump)?;
    let mut offset = u64::from(size_and_machine as u32);
    if magic_and_version as u32 != MAGIC || offset < HEADER_BYTES {
        return Ok("it has no jitdump header".to_owned());
    }
    io::copy(&mut dump.by_ref().take(offset - HEADER_BYTES), &mut io::sink())?;

    let (mut names, mut kept_bytes) = (FxHashMap::<u64, Rc<str>>::default(), 0);
    loop {
        let [kind_and_size, timestamp] = words(dump)?;
        let (kind, size) = (kind_and_size as u32, kind_and_size >> 32);
        let fixed_bytes = match kind {
            CODE_LOAD => size_of::<[u64; 5]>(),
            CODE_MOVE => size_of::<[u64; 6]>(),
            _ => 0,
        };
        if size < RECORD_HEADER_BYTES + fixed_bytes as u64 {
            return Ok(format!("the record at byte {offset} is too short"));
        }
        offset += size;
        let mut body = dump.by_ref().take(size - RECORD_HEADER_BYTES);
        let time_ns = (flags & ARCH_TIMESTAMP == 0).then_some(timestamp);
        let mut report = |start, size, name| visit(Entry { start, size, name, time_ns, end_offset: offset });
        if kind == CODE_LOAD {
            let [_thread, _vma, start, size, _index] = words(&mut body)?;
            let name = read_name(&mut body)?;
            kept_bytes += name.len() + 64;
            if kept_bytes < MAX_KEPT_BYTES {
                names.insert(start, name.clone());
            } else {
                names.remove(&start);
            }
            report(start, size, Some(name).filter(|name| !name.is_empty()));
        } else if kind == CODE_MOVE {
            let [_thread, _vma, old_start, start, size, _index] = words(&mut body)?;
            let name = names.remove(&old_start);
            names.extend(name.clone().map(|name| (start, name)));
            report(old_start, size, None);
            report(start, size, name.filter(|name| !name.is_empty()));
        }
        io::copy(&mut body, &mut io::sink())?;
    }
}

fn words<const N: usize>(input: &mut impl Read) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    input.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u64::from_le_bytes))
}

fn read_name(body: &mut io::Take<impl BufRead>) -> io::Result<Rc<str>> {
    let mut name = Vec::new();
    let length = body.by_ref().take(MAX_NAME_BYTES).read_until(0, &mut name)? as u64;
    if name.pop_if(|byte| *byte == 0).is_none() && length < MAX_NAME_BYTES && body.limit() > 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    // A JIT that is built on LLVM gives linkage names.
    let is_mangled = name.starts_with(b"_Z") || name.starts_with(b"_R");
    Ok(if is_mangled { demangle(&name).into() } else { String::from_utf8_lossy(&name).into() })
}
