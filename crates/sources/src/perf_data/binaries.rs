//! Finds the files that a perf.data file names. Another build at the same path would give wrong names, so it is refused.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use sampler_record::access::without_deleted_mark;
use sampler_symbolize::binary::{Elf, Root};
use sampler_system::procfs::Region;

use super::survey::Survey;

/// Stands for the inode of a mapping whose record has none.
pub const UNKNOWN_INODE: u64 = u64::MAX;

pub struct Binaries {
    build_ids: FxHashMap<PathBuf, Vec<u8>>,
    /// Where perf keeps a copy of each binary that it has recorded, and where `perf archive` is unpacked.
    cache: Option<PathBuf>,
}

impl Binaries {
    pub fn new(survey: &Survey) -> Self {
        let cache = std::env::home_dir().map(|home| home.join(".debug/.build-id"));
        Self { build_ids: survey.build_ids.clone(), cache }
    }

    pub fn open(&self, root: &Root, region: &Region) -> io::Result<File> {
        let at_path = root.open_for_user(without_deleted_mark(&region.path));
        let Some(id @ [first, rest @ ..]) = self.build_ids.get(&region.path).map(Vec::as_slice) else {
            let file = at_path?;
            let is_same = file.metadata()?.ino() == region.inode;
            return if is_same {
                Ok(file)
            } else {
                Err(io::Error::other("nothing shows that it is the file that was recorded"))
            };
        };
        let checked = |file: File| {
            let own = Elf::map(&file).ok().and_then(|elf| elf.build_id);
            let is_same = own.is_some_and(|own| without_padding(&own) == without_padding(id));
            if is_same { Ok(file) } else { Err(io::Error::other("it has changed since the recording")) }
        };
        at_path.and_then(checked).or_else(|error| {
            let name: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            let copy = self.cache.as_ref().map(|cache| cache.join(format!("{first:02x}/{name}/elf")));
            copy.and_then(|copy| root.open_for_user(&copy).and_then(checked).ok()).ok_or(error)
        })
    }
}

/// perf keeps 20 bytes of an id, and fills a shorter one up with zeros.
pub fn without_padding(id: &[u8]) -> &[u8] {
    let id = &id[..id.len().min(20)];
    &id[..id.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}
