//! All the runs that the agent holds, and the limits on them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::limits::{KEPT_BYTES_FOR_EACH_USER, KEPT_BYTES_IN_ALL, Limits, RESULTS_IN_ALL};
use super::peer::Peer;
use super::protocol::{Code, Refusal, Status};
use super::run::Run;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Runs {
    by_id: BTreeMap<u64, Arc<Run>>,
    /// Forgotten, but still counted until their workers are gone.
    abandoned: Vec<Arc<Run>>,
    /// The time and the user of each start in the last minute.
    starts: VecDeque<(Instant, u32)>,
    last_id: u64,
    /// The agent is about to end.
    is_closed: bool,
}

#[derive(Default)]
struct Usage {
    working: usize,
    results: usize,
    bytes: u64,
}

/// Ids come from the clock, so that they do not repeat after a restart and can name files.
pub fn id_from_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(1, |time| time.as_micros() as u64)
}

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty() && self.abandoned.is_empty()
    }

    fn usage(&self, user: Option<u32>) -> Usage {
        let mut usage = Usage::default();
        let all = self.by_id.values().chain(&self.abandoned);
        for run in all.filter(|run| user.is_none_or(|user| run.starter.owner.user == user)) {
            let progress = run.progress();
            usage.working += usize::from(progress.has_worker());
            usage.results += usize::from(!progress.has_worker());
            usage.bytes += progress.result.as_ref().map_or(0, |result| result.len() as u64);
        }
        usage
    }

    /// Drops results that were fetched, or are failures, oldest first. False if that is not enough.
    fn make_room(&mut self, user: Option<u32>, results: usize, bytes: u64) -> bool {
        while let usage = self.usage(user)
            && (usage.results >= results || usage.bytes >= bytes)
        {
            let is_spent = |run: &Run| {
                let progress = run.progress();
                !progress.has_worker() && (progress.is_fetched || progress.result.is_none())
            };
            let mut own = self.by_id.iter().filter(|(_, run)| user.is_none_or(|user| run.starter.owner.user == user));
            let Some((&id, _)) = own.find(|(_, run)| is_spent(run)) else { return false };
            self.by_id.remove(&id);
        }
        true
    }

    /// Counts an attempt to start, whether or not it then succeeds.
    pub fn count_start(&mut self, user: u32, limits: &Limits) -> Result<(), Refusal> {
        self.tidy(limits);
        let most = limits.starts_a_minute;
        Code::Limit.unless(
            self.starts.iter().filter(|start| start.1 == user).count() < most,
            format_args!("the agent's limit is {most} starts a minute for each user; wait, and try again"),
        )?;
        self.starts.push_back((Instant::now(), user));
        Ok(())
    }

    /// Gives the id for one more run of this user's.
    pub fn admit(&mut self, user: u32, limits: &Limits) -> Result<u64, Refusal> {
        let Limits { runs_for_each_user: runs, runs_in_all, results_for_each_user: results, .. } = *limits;
        Code::Failed.unless(!self.is_closed, "the agent is shutting down; try again once it is back")?;
        Code::Limit.unless(
            self.usage(Some(user)).working < runs,
            format_args!("the agent's limit is {runs} runs at once for each user; stop one that `sampler runs` lists"),
        )?;
        Code::Limit.unless(
            self.usage(None).working < runs_in_all,
            format_args!("the agent is at its limit of {runs_in_all} runs at once; try again later"),
        )?;
        Code::Limit.unless(
            self.make_room(Some(user), results, KEPT_BYTES_FOR_EACH_USER),
            format_args!(
                "the agent's limit is {results} results, or {} MiB, kept for each user; fetch or forget one that `sampler runs` lists",
                KEPT_BYTES_FOR_EACH_USER >> 20
            ),
        )?;
        Code::Limit.unless(
            self.make_room(None, RESULTS_IN_ALL, KEPT_BYTES_IN_ALL),
            "the agent is at its limit of kept results; try again later",
        )?;
        self.last_id = id_from_clock().max(self.last_id + 1);
        Ok(self.last_id)
    }

    /// Admits no more runs, and gives those that there are.
    pub fn close(&mut self) -> Vec<Arc<Run>> {
        self.is_closed = true;
        self.by_id.values().cloned().collect()
    }

    pub fn insert(&mut self, id: u64, run: Arc<Run>) {
        self.by_id.insert(id, run);
    }

    /// Another user's run is refused as one that does not exist.
    pub fn find(&self, id: u64, peer: &Peer) -> Result<Arc<Run>, Refusal> {
        self.by_id.get(&id).filter(|run| peer.may_use_runs_of(&run.starter)).cloned().ok_or_else(|| {
            Code::UnknownRun.because(format_args!("you have no run {id}; `sampler runs` lists those that are kept"))
        })
    }

    pub fn list(&self, peer: &Peer) -> Vec<Status> {
        let visible = self.by_id.values().filter(|run| peer.may_use_runs_of(&run.starter));
        visible.map(|run| run.progress().status.clone()).collect()
    }

    pub fn forget(&mut self, id: u64) {
        let run = self.by_id.remove(&id);
        run.iter().for_each(|run| run.abandon());
        self.abandoned.extend(run);
    }

    pub fn tidy(&mut self, limits: &Limits) {
        self.starts.retain(|(time, _)| time.elapsed() < MINUTE);
        self.abandoned.retain(|run| run.progress().has_worker());
        self.by_id.retain(|_, run| run.progress().idle_time() < limits.keep_for);
    }
}
