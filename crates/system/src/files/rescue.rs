//! Somewhere else to put what could not be written where it was wanted.

use std::io::{self, Write};
use std::path::PathBuf;

use super::{Caller, Destination};

/// Tries folders that tend to be on different file systems, and gives the name in the first that has room.
pub fn save_elsewhere(
    ending: &str,
    caller: Option<&Caller>,
    contents: impl Fn(&mut dyn Write) -> io::Result<()>,
) -> Option<PathBuf> {
    let folders = [Some(std::env::temp_dir()), std::env::current_dir().ok()].into_iter().flatten();
    folders.chain(["/var/tmp", "/dev/shm"].map(PathBuf::from)).find_map(|folder| {
        // The folder may be shared, so the name is one that nobody can prepare for.
        let path = folder.join(format!("sampler-rescued-{}{ending}", jiff::Zoned::now().strftime("%Y%m%d-%H%M%S-%9f")));
        Destination::open(&path, caller).and_then(|spare| spare.write_privately(&contents)).ok().map(|()| path)
    })
}
