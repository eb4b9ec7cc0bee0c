//! The package's recording, which may end before the package asks for it.

use std::time::Duration;

use anyhow::Result;
use sampler_profile::Profile;
use sampler_system::clock::now_ns;
use sampler_system::readiness::{is_readable, wait_for_any};

use super::windows::Windows;
use crate::cli::session::Session;
use crate::marking::{Collector, Inlets};

const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

pub struct State {
    /// `None` once sampling has ended.
    session: Option<Session>,
    windows: Windows,
    max_duration: Option<Duration>,
    /// The window that ended with the session.
    last: Option<Profile>,
    cut_short_by: Option<String>,
}

impl State {
    pub fn new(session: Session, windows: Windows, max_duration: Option<Duration>) -> Self {
        Self { session: Some(session), windows, max_duration, last: None, cut_short_by: None }
    }

    /// Returns when one of `inlets` is readable, if not before.
    pub fn work(&mut self, inlets: &Inlets, collector: &mut Collector) -> Result<()> {
        let Some(session) = &mut self.session else { return Ok(wait_for_any(inlets.descriptors(), None)?) };
        let cause = if let Some(most) = self.max_duration.filter(|&most| session.elapsed() >= most) {
            format!("it reached its maximum duration of {} s; raise max_duration", most.as_secs_f64())
        } else {
            let left = self.max_duration.map_or(LONGEST_SLEEP, |most| most.saturating_sub(session.elapsed()));
            let counted = self.windows.work(session, collector, is_readable(inlets.main()));
            let Err(error) = counted.and_then(|()| session.work(&inlets.descriptors(), left)) else { return Ok(()) };
            format!("{error:#}")
        };
        (collector.until_ns, self.cut_short_by) = (now_ns(), Some(cause));
        self.end_session()
    }

    fn end_session(&mut self) -> Result<()> {
        self.windows.catch_up()?;
        match self.session.take().map(Session::finish).transpose() {
            Ok(last) => self.last = last.or(self.last.take()),
            // The earlier windows of a long run are here, even if the agent has died.
            Err(error) if self.windows.has_any() => _ = self.cut_short_by.get_or_insert(format!("{error:#}")),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The run goes on.
    pub fn profile_so_far(&mut self, collector: &Collector) -> Result<Profile> {
        let now_ns = now_ns();
        self.windows.catch_up()?;
        let last = match &mut self.session {
            Some(session) => Some(session.snapshot()?.into_profile()),
            None => self.last.clone(),
        };
        Ok(marked(self.windows.profile_so_far(last, collector, now_ns), self.cut_short_by.clone()))
    }

    pub fn finish(mut self, collector: Collector) -> Result<Profile> {
        let now_ns = now_ns();
        self.end_session()?;
        Ok(marked(self.windows.finish(self.last, collector, now_ns), self.cut_short_by))
    }
}

fn marked(mut profile: Profile, cut_short_by: Option<String>) -> Profile {
    cut_short_by.into_iter().for_each(|cause| profile.mark_cut_short(cause));
    profile
}
