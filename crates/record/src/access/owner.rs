//! The user for whom a recording is made, who may see only what `ptrace` would let them.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, anyhow};
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::{self, Status};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
    /// The permitted set.
    pub capabilities: u64,
    /// The namespace's inode.
    pub user_namespace: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Ended,
    OtherUser,
    OtherGroup,
    OtherNamespace,
    MorePrivilege,
    NotDumpable,
}

impl Refusal {
    pub fn explain(self, pid: Pid) -> anyhow::Error {
        let cause = match self {
            Self::Ended => return anyhow!("no such process: pid {pid}; find the right one with `pgrep -a NAME`"),
            Self::OtherUser => "belongs to another user, or is setuid; record it as that user, or with sudo",
            Self::OtherGroup => "runs with another group, or is setgid; record it with that group, or with sudo",
            Self::OtherNamespace => "is in another user namespace; record it with sudo",
            Self::MorePrivilege => "has more privilege than you, through its capabilities; record it with sudo",
            Self::NotDumpable => "is not dumpable, so even its user may not read its memory; record it with sudo",
        };
        anyhow!("pid {pid} {cause}")
    }
}

impl Owner {
    /// Fails, with the cause and the remedy, unless the owner may trace this process now.
    pub fn check(&self, pid: Pid) -> Result<()> {
        self.judge(pid).map_err(|refusal| refusal.explain(pid))
    }

    /// By its first thread that is alive. The kernel judges each thread for itself.
    pub fn judge(&self, pid: Pid) -> Result<(), Refusal> {
        let mut verdicts = procfs::threads(pid).map(|tid| self.judge_thread(pid, tid));
        verdicts.find(|verdict| *verdict != Err(Refusal::Ended)).unwrap_or(Err(Refusal::Ended))
    }

    pub(super) fn judge_thread(&self, pid: Pid, tid: Tid) -> Result<(), Refusal> {
        let folder = procfs::path_of(pid).join(format!("task/{tid}"));
        // These two come first, since a thread that is ending looks as if it were not dumpable.
        let namespace = fs::metadata(folder.join("ns/user")).ok().map(|namespace| namespace.ino());
        let file_user = fs::metadata(folder.join("status")).map_err(|_| Refusal::Ended)?.uid();
        self.judge_facts(&Status::at(&folder).map_err(|_| Refusal::Ended)?, namespace, file_user)
    }

    /// `/proc` gives the files of a thread that is not dumpable to root.
    fn judge_facts(&self, status: &Status, namespace: Option<u64>, file_user: u32) -> Result<(), Refusal> {
        // Real, effective and saved.
        let are_all = |field, id: u32| {
            let ids = status.field(field).unwrap_or_default().split_whitespace();
            ids.take(3).filter(|text| text.parse() == Ok(id)).count() == 3
        };
        let permitted = status.capabilities("CapPrm").unwrap_or(u64::MAX);
        let conditions = [
            (are_all("Uid", self.user), Refusal::OtherUser),
            (are_all("Gid", self.group), Refusal::OtherGroup),
            (status.field("VmSize").is_some(), Refusal::Ended),
            (namespace == Some(self.user_namespace), Refusal::OtherNamespace),
            (permitted & !self.capabilities == 0, Refusal::MorePrivilege),
            (file_user == self.user, Refusal::NotDumpable),
        ];
        conditions.into_iter().try_for_each(|(holds, refusal)| holds.then_some(()).ok_or(refusal))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_the_rule_refuses_by_itself() {
        const STATUS: &str = "Uid:\t7\t7\t7\t0\nGid:\t8\t8\t8\t0\nVmSize:\t1 kB\nCapPrm:\t0000000100000000\n";
        let owner = Owner { user: 7, group: 8, capabilities: 1 << 32 | 1, user_namespace: 99 };
        let judge = |old, new, namespace, file_user| {
            owner.judge_facts(&Status(STATUS.replacen(old, new, 1)), namespace, file_user).err()
        };
        assert_eq!(judge("", "", Some(99), 7), None);
        for ids in ["0\t7\t7", "7\t0\t7", "7\t7\t0"] {
            assert_eq!(judge("7\t7\t7", ids, Some(99), 7), Some(Refusal::OtherUser));
        }
        assert_eq!(judge("8\t8\t8", "8\t8\t9", Some(99), 7), Some(Refusal::OtherGroup));
        assert_eq!(judge("00000001", "00000003", Some(99), 7), Some(Refusal::MorePrivilege));
        assert_eq!(judge("VmSize", "Other", Some(99), 0), Some(Refusal::Ended));
        assert_eq!(judge("", "", Some(98), 7), Some(Refusal::OtherNamespace));
        assert_eq!(judge("", "", None, 7), Some(Refusal::OtherNamespace));
        assert_eq!(judge("", "", Some(99), 0), Some(Refusal::NotDumpable));
    }
}
