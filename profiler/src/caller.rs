//! The user who ran `sudo`, or another for whom root opens files.

use std::ffi::CString;

use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist, getgroups, setfsgid, setfsuid};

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
        let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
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

    /// Does `work` with only the caller's rights to files. Other threads keep theirs.
    pub fn with_file_rights<T>(&self, work: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
        let own_groups = getgroups()?;
        set_thread_groups(&self.groups)?;
        let (own_group, own_user) = (setfsgid(self.group), setfsuid(self.user));
        let result = work();
        setfsuid(own_user);
        setfsgid(own_group);
        set_thread_groups(&own_groups)?;
        result
    }

    pub fn with_rights_of<T>(user: Option<&Self>, work: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
        match user {
            Some(user) => user.with_file_rights(work),
            None => work(),
        }
    }
}

/// The C library's `setgroups` would interrupt every thread, and change the groups of all.
#[allow(unsafe_code, reason = "no crate in use wraps this system call")]
fn set_thread_groups(groups: &[Gid]) -> nix::Result<()> {
    let ids: Vec<_> = groups.iter().map(|group| group.as_raw()).collect();
    // SAFETY: the list outlives the call, which only reads it.
    nix::errno::Errno::result(unsafe { nix::libc::syscall(nix::libc::SYS_setgroups, ids.len(), ids.as_ptr()) })
        .map(drop)
}
