//! Decides, after the host has read from a live process, whether the owner may have the result.

use super::Owner;
use super::kernel::Followed;
use crate::ids::{Pid, Tid};

/// The default one allows everything.
#[derive(Default)]
pub struct Guard(Option<(Owner, Followed)>);

impl Guard {
    pub fn new(owner: Owner, followed: Followed) -> Self {
        Self(Some((owner, followed)))
    }

    /// The order matters. A process that had gained privilege at the time of the read either still
    /// has it, or has since passed the end of that exec, where the kernel dropped it for good.
    pub fn still_allows(&self, pid: Pid, tid: Tid) -> bool {
        self.0.as_ref().is_none_or(|(owner, followed)| owner.judge_thread(pid, tid).is_ok() && followed.contains(pid))
    }
}
