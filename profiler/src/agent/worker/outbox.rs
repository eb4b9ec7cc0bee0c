//! The way to the agent, which a worker's recording thread and symbolizer thread share.

use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use sampler_formats::recording_bytes;
use sampler_profile::Profile;
use sampler_system::ids::Pid;

use super::Report;
use crate::agent::namespace::InnerIds;
use crate::agent::protocol::Code;
use crate::agent::{limits, wire};

pub struct Outbox {
    agent: Mutex<UnixStream>,
    inner_ids: Mutex<Option<InnerIds>>,
}

impl Outbox {
    pub fn new(agent: UnixStream, caller: Pid) -> Self {
        Self { agent: agent.into(), inner_ids: InnerIds::of(caller).into() }
    }

    /// The symbolizer thread may be sending a large recording, and sampling must not wait for it.
    pub fn send_if_free(&self, report: &Report) -> Result<()> {
        Ok(self.agent.try_lock().map_or(Ok(()), |agent| wire::send(&*agent, report, &[]))?)
    }

    /// While they live, so that a caller in a container gets its own numbers for them.
    pub fn note_threads_of(&self, targets: &[Pid]) {
        self.with_inner_ids(|ids| ids.learn(targets));
    }

    pub fn send(&self, report: &Report, payload: &[u8]) -> Result<()> {
        Ok(wire::send(&*self.agent.lock().unwrap_or_else(PoisonError::into_inner), report, payload)?)
    }

    fn with_inner_ids(&self, work: impl FnOnce(&mut InnerIds)) {
        self.inner_ids.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work);
    }

    pub fn send_profile(&self, mut profile: Profile, is_last: bool) -> Result<()> {
        self.with_inner_ids(|ids| ids.rename(&mut profile));
        let bytes = recording_bytes(&profile)?;
        let most = limits::KEPT_BYTES_FOR_EACH_USER;
        Code::Limit.unless(
            bytes.len() as u64 <= most,
            format_args!("the recording is above the agent's limit of {} MiB; record less at a time", most >> 20),
        )?;
        self.send(&Report::Recording { bytes: bytes.len() as u64, is_last }, &bytes)
    }

    pub fn send_failure(&self, error: anyhow::Error) -> Result<()> {
        self.send(&Report::Failed(error.downcast().unwrap_or_else(|error| Code::Failed.because(error))), &[])
    }
}
