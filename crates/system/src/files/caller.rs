//! The user who ran `sudo`, or another for whom root opens files.

use std::ffi::CString;
use std::path::PathBuf;
use std::{env, io};

use nix::errno::Errno;
use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist, getgroups, setfsgid, setfsuid};

use crate::procfs::Status;

#[derive(Clone)]
pub struct Caller {
    pub user: Uid,
    pub group: Gid,
    pub groups: Vec<Gid>,
    pub account: Option<User>,
}

impl Caller {
    /// `None` unless this is root under sudo for someone else.
    pub fn from_environment() -> Option<Self> {
        let number = |name| env::var(name).ok()?.parse::<u32>().ok();
        let user = number("SUDO_UID").map(Uid::from_raw).filter(|user| geteuid().is_root() && !user.is_root())?;
        Some(Self::of(user, number("SUDO_GID").map(Gid::from_raw)))
    }

    /// With the groups of the user's account, if there is one.
    pub fn of(user: Uid, group: Option<Gid>) -> Self {
        let account = User::from_uid(user).ok().flatten();
        let group = group.or(account.as_ref().map(|account| account.gid)).unwrap_or(Gid::from_raw(user.as_raw()));
        let groups =
            account.as_ref().and_then(|account| getgrouplist(&CString::new(account.name.as_str()).ok()?, group).ok());
        Self { user, group, groups: groups.unwrap_or(vec![group]), account }
    }

    /// The user as whom a process opens files.
    pub fn of_process(status: &Status) -> Option<Self> {
        let groups = status.field("Groups")?.split_whitespace().filter_map(|id| id.parse().ok()).map(Gid::from_raw);
        let (user, group) = (status.last_number("Uid")?.into(), status.last_number("Gid")?.into());
        Some(Self { user, group, groups: groups.collect(), account: None })
    }

    /// Whether this thread opens files as that user.
    pub fn is_current(&self) -> bool {
        file_ids().0 == self.user
    }

    /// Does `work` with only the caller's rights to files. Other threads keep theirs.
    pub fn with_file_rights<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let own_groups = getgroups()?;
        let (own_user, own_group) = file_ids();
        let result = self.take_file_rights().and_then(|()| work());
        let _ = (setfsuid(own_user), setfsgid(own_group));
        set_thread_groups(&own_groups)?;
        result
    }

    /// Takes the caller's rights permanently, in this thread and in those that it starts.
    pub fn take_file_rights(&self) -> io::Result<()> {
        set_thread_groups(&self.groups)?;
        // These calls report no error, not even for want of `CAP_SETUID`.
        let _ = (setfsgid(self.group), setfsuid(self.user));
        if file_ids() == (self.user, self.group) { Ok(()) } else { Err(Errno::EPERM.into()) }
    }

    pub fn with_rights_of<T>(user: Option<&Self>, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match user {
            Some(user) => user.with_file_rights(work),
            None => work(),
        }
    }
}

/// Under sudo, `HOME` is root's.
pub fn state_folder(caller: Option<&Caller>) -> Option<PathBuf> {
    let set = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || match caller {
        Some(caller) => caller.account.as_ref().map(|account| account.dir.clone()),
        None => set("HOME").or_else(|| Some(User::from_uid(geteuid()).ok()??.dir)),
    };
    set("XDG_STATE_HOME").or_else(|| Some(home().filter(|home| home.is_dir())?.join(".local/state")))
}

/// `setfsuid(-1)` and `setfsgid(-1)` only return the current ids.
fn file_ids() -> (Uid, Gid) {
    (setfsuid(Uid::from_raw(u32::MAX)), setfsgid(Gid::from_raw(u32::MAX)))
}

/// The C library's `setgroups` would interrupt every thread, and change the groups of all.
#[allow(unsafe_code, reason = "no crate in use wraps this system call")]
fn set_thread_groups(groups: &[Gid]) -> nix::Result<()> {
    let ids: Vec<_> = groups.iter().map(|group| group.as_raw()).collect();
    // SAFETY: the list outlives the call, which only reads it.
    Errno::result(unsafe { nix::libc::syscall(nix::libc::SYS_setgroups, ids.len(), ids.as_ptr()) }).map(drop)
}
