//! The thread that empties the spool, oldest first, and backs off while the server fails.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;

use super::server::{Outcome, Server, Setback};
use super::spool::Spool;
use crate::ui::Messages;
use crate::windows::warnings::Warnings;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(900);
const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(3600);
/// After so many rounds of errors the fault may be the oldest profile's, so the next is tried too.
const ROUNDS_IN_ORDER: u32 = 5;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub pushed: u64,
    pub refused: u64,
    pub damaged: u64,
}

pub struct Sender {
    /// Closing it asks for a last round.
    bell: SyncSender<()>,
    /// Closed when the thread ends.
    running: Receiver<()>,
    tally: Arc<Mutex<Tally>>,
}

struct Rounds {
    server: Server,
    spool: Spool,
    tally: Arc<Mutex<Tally>>,
    /// Those that are done with but could not be removed, and must not be sent again.
    stuck: FxHashSet<String>,
    failed_rounds: u32,
    warnings: Warnings,
    messages: Messages,
}

impl Sender {
    pub fn start(server: Server, spool: Spool, messages: Messages) -> Result<Self> {
        let ((bell, rings), (alive, running), tally) = (mpsc::sync_channel(1), mpsc::channel(), Arc::default());
        let (warnings, stuck) = (Warnings::new(messages), FxHashSet::default());
        let rounds = Rounds { server, spool, tally: Arc::clone(&tally), stuck, failed_rounds: 0, warnings, messages };
        let work = move || {
            let _held_until_the_end = alive;
            rounds.run(&rings);
        };
        thread::Builder::new().spawn(work).context("cannot start a thread")?;
        Ok(Self { bell, running, tally })
    }

    pub fn wake(&self) {
        let _ = self.bell.try_send(());
    }

    /// A thread that still waits for the server after `patience` is left behind.
    pub fn finish(self, patience: Duration) -> Tally {
        drop(self.bell);
        let _ = self.running.recv_timeout(patience);
        self.tally.lock().map(|tally| *tally).unwrap_or_default()
    }
}

impl Rounds {
    fn run(mut self, rings: &Receiver<()>) {
        let (mut next_complaint, mut is_trouble_known) = (Instant::now(), false);
        loop {
            let Err(setback) = self.round() else {
                self.failed_rounds = 0;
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
            let (failed_at, pause) = (Instant::now(), backoff(self.failed_rounds).max(asked));
            self.failed_rounds = self.failed_rounds.saturating_add(1);
            if is_closed_before(rings, failed_at + pause) {
                thread::sleep(asked.saturating_sub(failed_at.elapsed()));
                return drop(self.round());
            }
        }
    }

    fn round(&mut self) -> Result<(), Setback> {
        let (mut outcome, mut has_just_failed) = (Ok(()), false);
        for name in self.spool.names().map_err(Setback::of)? {
            match self.send(&name) {
                Ok(()) => has_just_failed = false,
                Err(setback) => {
                    let may_pass_it = setback.is_server_error && setback.retry_after.is_none();
                    if !may_pass_it || has_just_failed || self.failed_rounds < ROUNDS_IN_ORDER {
                        return Err(setback);
                    }
                    (outcome, has_just_failed) = (Err(setback), true);
                }
            }
        }
        outcome
    }

    fn send(&mut self, name: &str) -> Result<(), Setback> {
        let claim = self.spool.claim(name).map_err(Setback::of)?;
        let Some(claim) = claim.filter(|_| !self.stuck.contains(name)) else { return Ok(()) };
        let count: fn(&mut Tally) = match claim.read().map(|request| self.server.send(&request)) {
            None => |tally| tally.damaged += 1,
            Some(Outcome::Taken) => |tally| tally.pushed += 1,
            Some(Outcome::Failed(setback)) => return Err(setback),
            Some(Outcome::Refused { status, reason }) => {
                let warning = format!(
                    "{} refused a profile, which is dropped: {reason}; {}",
                    self.server.endpoint,
                    remedy(status)
                );
                self.warnings.say_once_for(&status.to_string(), &warning);
                |tally| tally.refused += 1
            }
        };
        self.tally.lock().iter_mut().for_each(|tally| count(tally));
        if let Err(error) = claim.remove() {
            self.stuck.insert(name.to_owned());
            self.warnings.say_once(&format!(
                "cannot remove a file from the spool {}: {error}; empty it before the next run",
                self.spool
            ));
        }
        Ok(())
    }
}

fn remedy(status: u16) -> &'static str {
    match status {
        300..=399 => "redirects are not followed, so give --push the final URL",
        401 | 403 => "check the credentials and --tenant",
        404 | 405 => "check the URL of --push",
        _ => "check the server's limits",
    }
}

/// Up to a quarter shorter by chance, so that a fleet does not return all at once.
fn backoff(failed_rounds: u32) -> Duration {
    let chance = f64::from(jiff::Timestamp::now().subsec_microsecond() % 1000) / 1000.0;
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failed_rounds)).min(LONGEST_PAUSE).mul_f64(1.0 - chance / 4.0)
}

fn is_closed_before(rings: &Receiver<()>, deadline: Instant) -> bool {
    loop {
        if let Err(error) = rings.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            return error == RecvTimeoutError::Disconnected;
        }
    }
}
