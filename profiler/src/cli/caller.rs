//! The user who ran `sudo`.

use std::ffi::CString;

use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist, getgroups, setfsgid, setfsuid, setgroups};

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
        let account = User::from_uid(user).ok().flatten();
        let group = number("SUDO_GID")
            .map(Gid::from_raw)
            .or(account.as_ref().map(|account| account.gid))
            .unwrap_or(Gid::from_raw(user.as_raw()));
        let groups =
            account.as_ref().and_then(|account| getgrouplist(&CString::new(account.name.as_str()).ok()?, group).ok());
        Some(Self { user, group, groups: groups.unwrap_or(vec![group]), account })
    }

    /// Does `work` with only the caller's rights to files.
    pub fn with_file_rights<T>(&self, work: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
        let own_groups = getgroups()?;
        setgroups(&self.groups)?;
        let (own_group, own_user) = (setfsgid(self.group), setfsuid(self.user));
        let result = work();
        setfsuid(own_user);
        setfsgid(own_group);
        setgroups(&own_groups)?;
        result
    }
}
