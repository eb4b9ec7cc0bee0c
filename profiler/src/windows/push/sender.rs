//! The thread that empties the spool, and backs off while the server fails.
//!
//! Profiles go oldest first. An error may be due to one profile, as when it is above a limit of the server's, so
//! a round goes on past a failure, and a profile that keeps failing moves behind the others.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::request::Request;
use super::server::{Outcome, Server, Setback};
use super::spool::Spool;
use crate::ui::Messages;
use crate::windows::warnings::Warnings;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(900);
const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(3600);
/// So many failures in a row are taken for the server's own, and end the round.
const FAILURES_IN_A_ROW: u32 = 3;

#[derive(Clone, Copy, Default)]
pub struct Delivery {
    pub pushed: u64,
    pub invalid: u64,
    pub damaged: u64,
}

pub struct Sender {
    /// Closing the channel asks the thread to try each waiting request once more.
    bell: SyncSender<()>,
    /// Closed when the thread ends.
    running: Receiver<()>,
    delivery: Arc<Mutex<Delivery>>,
}

struct Rounds {
    server: Server,
    spool: Spool,
    delivery: Arc<Mutex<Delivery>>,
    /// Those that are done with but could not be removed, and must not be sent again.
    stuck: FxHashSet<String>,
    /// How often the server answered each waiting profile with an error.
    failures: FxHashMap<String, u32>,
    /// Whether the server took the last profile that it had not failed before.
    takes_new_profiles: bool,
    warnings: Warnings,
    messages: Messages,
}

impl Sender {
    pub fn start(server: Server, spool: Spool, messages: Messages) -> Result<Self> {
        let ((bell, rings), (alive, running), delivery) = (mpsc::sync_channel(1), mpsc::channel(), Arc::default());
        let rounds = Rounds {
            server,
            spool,
            delivery: Arc::clone(&delivery),
            stuck: FxHashSet::default(),
            failures: FxHashMap::default(),
            takes_new_profiles: false,
            warnings: Warnings::new(messages),
            messages,
        };
        let work = move || {
            let _held_until_the_end = alive;
            rounds.run(&rings);
        };
        thread::Builder::new().spawn(work).context("cannot start a thread")?;
        Ok(Self { bell, running, delivery })
    }

    pub fn wake(&self) {
        let _ = self.bell.try_send(());
    }

    /// A thread that still waits for the server after `patience` is left behind.
    pub fn finish(self, patience: Duration) -> Delivery {
        drop(self.bell);
        let _ = self.running.recv_timeout(patience);
        self.delivery.lock().map(|delivery| *delivery).unwrap_or_default()
    }
}

impl Rounds {
    fn run(mut self, rings: &Receiver<()>) {
        let (mut next_complaint, mut is_trouble_known, mut failed_rounds) = (Instant::now(), false, 0u32);
        loop {
            let Err(setback) = self.round() else {
                failed_rounds = 0;
                if std::mem::take(&mut is_trouble_known) {
                    self.messages.note(format_args!("{} answers again, and the spool is empty", self.server.endpoint));
                }
                if rings.recv().is_err() {
                    return;
                }
                continue;
            };
            if Instant::now() >= next_complaint {
                (next_complaint, is_trouble_known) = (Instant::now() + BETWEEN_COMPLAINTS, true);
                let (endpoint, reason) = (&self.server.endpoint, &setback.reason);
                self.messages.warn(format_args!(
                    "cannot push to {endpoint}: {reason}; profiles wait in the spool and are tried again"
                ));
            }
            let asked = setback.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
            let (failed_at, pause) = (Instant::now(), backoff(failed_rounds).max(asked));
            failed_rounds = failed_rounds.saturating_add(1);
            let is_open = wait_until(failed_at + pause, rings, self.takes_new_profiles);
            thread::sleep(asked.saturating_sub(failed_at.elapsed()));
            if !is_open {
                return drop(self.round());
            }
        }
    }

    fn round(&mut self) -> Result<(), Setback> {
        let mut names = self.spool.names();
        let earlier = std::mem::take(&mut self.failures);
        self.failures.extend(names.iter().filter_map(|name| Some((name.clone(), *earlier.get(name)?))));
        // One failure changes no profile's place, so that a brief outage keeps the order.
        names.sort_by_key(|name| earlier.get(name).map_or(0, |failures| failures - 1));
        let (mut outcome, mut failures_in_a_row) = (Ok(()), 0);
        for name in names {
            let sent = self.send(&name);
            if !earlier.contains_key(&name) {
                self.takes_new_profiles = sent.is_ok();
            }
            let Err(setback) = sent else {
                failures_in_a_row = 0;
                continue;
            };
            failures_in_a_row += 1;
            if setback.may_be_this_request {
                *self.failures.entry(name).or_default() += 1;
            }
            if !setback.may_be_this_request || setback.retry_after.is_some() || failures_in_a_row == FAILURES_IN_A_ROW {
                return Err(setback);
            }
            outcome = Err(setback);
        }
        outcome
    }

    fn send(&mut self, name: &str) -> Result<(), Setback> {
        let spool = self.spool.clone();
        let claim = spool.claim(name).map_err(Setback::of)?;
        let Some(claim) = claim.filter(|_| !self.stuck.contains(name)) else { return Ok(()) };
        let count: fn(&mut Delivery) = match claim.read().map(|request| (self.server.send(&request), request)) {
            None => |delivery| delivery.damaged += 1,
            Some((Outcome::Taken, _)) => |delivery| delivery.pushed += 1,
            Some((Outcome::Failed(setback), _)) => return Err(setback),
            Some((Outcome::Invalid(reason), request)) => {
                self.set_aside(name, &request, &reason)?;
                |delivery| delivery.invalid += 1
            }
        };
        self.delivery.lock().iter_mut().for_each(|delivery| count(delivery));
        if let Err(error) = claim.remove() {
            self.stuck.insert(name.to_owned());
            self.warnings.say_once(&format!(
                "cannot remove a file from the spool {spool}: {error}; empty it before the next run"
            ));
        }
        Ok(())
    }

    /// If it cannot be set aside, it stays in the queue.
    fn set_aside(&mut self, name: &str, request: &Request, reason: &str) -> Result<(), Setback> {
        let (endpoint, spool) = (&self.server.endpoint, &self.spool);
        spool.set_aside(name, request).map_err(|error| Setback {
            may_be_this_request: true,
            ..Setback::of(format_args!("{reason}, and it cannot be set aside in {spool}: {error}"))
        })?;
        let status = reason.split(' ').next().unwrap_or_default();
        self.warnings.say_once_for(
            status,
            &format!(
                "{endpoint} refused a profile, which is set aside in {spool}: {reason}; check the server's limits"
            ),
        );
        Ok(())
    }
}

/// Up to a quarter shorter by chance, so that a fleet does not return all at once.
fn backoff(failed_rounds: u32) -> Duration {
    FIRST_PAUSE
        .saturating_mul(2u32.saturating_pow(failed_rounds))
        .min(LONGEST_PAUSE)
        .mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// Returns early when the run ends, and then gives false.
fn wait_until(deadline: Instant, rings: &Receiver<()>, stops_for_new_profile: bool) -> bool {
    loop {
        match rings.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(()) if !stops_for_new_profile => {}
            outcome => return outcome != Err(RecvTimeoutError::Disconnected),
        }
    }
}
