//! Yama, with which an administrator forbids users to inspect even their own processes.

use sampler_system::privileges::yama_scope;

use super::peer::Peer;
use super::protocol::{Code, Refusal};

const CAP_SYS_PTRACE: u64 = 1 << 19;

/// The setting is read for each run, since it can be raised at any time.
pub fn check(peer: &Peer) -> Result<(), Refusal> {
    let scope = yama_scope();
    Code::Denied.unless(
        peer.is_privileged || scope < 2 || (scope == 2 && peer.owner.capabilities & CAP_SYS_PTRACE != 0),
        format_args!(
            "kernel.yama.ptrace_scope is {scope}, which forbids you to inspect processes; \
             use sudo, or have the administrator start the agent with --ignore-yama"
        ),
    )
}
