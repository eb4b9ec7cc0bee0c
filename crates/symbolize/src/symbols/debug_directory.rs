//! Where a debug file is looked for, which decides whose rights open it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::Uid;
use sampler_system::files::{Caller, met_a_link};

use crate::binary::Root;

#[derive(Clone, Copy)]
pub(super) enum DebugDirectory<'a> {
    /// The host's own debug folder.
    System(&'a Root),
    /// A folder that the user named. Under sudo, its links have the caller's rights alone.
    Named(&'a Root),
    /// The target's root. A module's owner writes the paths in it and the links beside it, so
    /// those reach only what that user can read.
    Target { root: &'a Root, owner: u32 },
}

impl DebugDirectory<'_> {
    pub fn open(self, path: &Path) -> io::Result<File> {
        match self {
            Self::System(root) => root.open(path),
            Self::Named(root) => match root.open_without_links(path) {
                Err(error) if met_a_link(&error) => {
                    Caller::with_rights_of(Caller::from_environment().as_ref(), || root.open(path))
                }
                opened => opened,
            },
            Self::Target { root, owner } => {
                let file = root.open(path)?;
                let facts = file.metadata()?;
                if owner == 0 || facts.uid() == owner {
                    return Ok(file);
                }
                let refusal = || io::Error::new(ErrorKind::PermissionDenied, "the program's owner may not read it");
                match Caller::of(Uid::from_raw(owner), None).with_file_rights(|| Ok(root.open(path))) {
                    Ok(opened) => opened.map_err(|_| refusal()),
                    // With no right to act as another user, the file's mode has to do.
                    Err(_) if facts.mode() & 0o004 != 0 => Ok(file),
                    Err(_) => Err(refusal()),
                }
            }
        }
    }
}
