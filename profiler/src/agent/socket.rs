//! The agent's socket, which every user may connect to.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::stat::{Mode, umask};

/// The socket's file is removed when this is dropped.
pub struct Socket {
    pub listener: UnixListener,
    path: PathBuf,
    inode: u64,
}

impl Socket {
    /// Call it before any thread starts.
    pub fn bind(path: &Path) -> Result<Self> {
        let name = path.display();
        if let Ok(file) = fs::symlink_metadata(path) {
            ensure!(file.file_type().is_socket(), "{name} is there and is no socket; give another --socket");
            match UnixStream::connect(path) {
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
                _ => bail!("an agent already listens on {name}; stop it, or give another --socket"),
            }
        }
        // A change of mode afterwards would follow a link that somebody had put there meanwhile.
        let mask = umask(Mode::from_bits_truncate(0o111));
        let listener = UnixListener::bind(path);
        umask(mask);
        let listener = listener.with_context(|| format!("cannot listen on {name}; give another --socket"))?;
        Ok(Self { listener, path: path.to_owned(), inode: fs::symlink_metadata(path)?.ino() })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
