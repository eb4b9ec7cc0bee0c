//! Makes the rounds of looks, at random intervals.
//!
//! Only the thread that attached to a target can detach from it, and a target may take long to stop. So the workers
//! take turns: the one that leads the round hands it on when it has to wait.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sampler_system::clock::now_ns;
use sampler_system::ids::Tid;

use super::look::{Look, Outcome, Settings, Thread};
use super::snapshot::LARGEST_STACK_BYTES;
use super::targets::Targets;
use crate::relay::{Feeder, Queue, locked};

const MOST_WORKERS: usize = 256;
/// Rounds take at most one part in this many of the time.
const TIME_PER_ROUND: u64 = 3;
const LONGEST_SLEEP_NS: u64 = 20_000_000;
/// How long the recorder waits for the first round, and for threads that are yet to stop.
const FIRST_ROUND_PATIENCE: Duration = Duration::from_secs(5);
const STOP_PATIENCE: Duration = Duration::from_millis(50);

pub struct Tracer {
    settings: Settings,
    queue: Arc<Queue>,
    targets: Mutex<Targets>,
    /// Whoever holds it leads.
    round: Mutex<Round>,
    workers: AtomicUsize,
    /// The workers that wait to lead, and those that wait for a target.
    idle: AtomicUsize,
    waiting: AtomicUsize,
    has_made_a_round: AtomicBool,
}

#[derive(Default)]
struct Round {
    /// Those that are yet to be looked at.
    threads: Vec<(Tid, Arc<Mutex<Thread>>)>,
    time_ns: u64,
    /// How long the round before took.
    earlier_cost_ns: u64,
}

impl Tracer {
    pub fn start(settings: Settings, targets: Targets, queue: Arc<Queue>) -> Result<Arc<Self>> {
        let (round, workers, idle, waiting, has_made_a_round) = Default::default();
        let targets = Mutex::new(targets);
        let tracer = Arc::new(Self { settings, queue, targets, round, workers, idle, waiting, has_made_a_round });
        // With one in reserve, no target waits for a thread to start.
        tracer.add_worker().and_then(|()| tracer.add_worker()).context("cannot start a thread")?;
        Ok(tracer)
    }

    fn add_worker(self: &Arc<Self>) -> std::io::Result<()> {
        let tracer = self.clone();
        self.workers.fetch_add(1, SeqCst);
        self.idle.fetch_add(1, SeqCst);
        let started = thread::Builder::new().spawn(move || {
            tracer.work();
            tracer.workers.fetch_sub(1, SeqCst);
        });
        started
            .map(drop)
            .inspect_err(|_| [&self.workers, &self.idle].into_iter().for_each(|count| _ = count.fetch_sub(1, SeqCst)))
    }

    fn keep_one_in_reserve(self: &Arc<Self>) {
        if self.idle.load(SeqCst) == 0 && self.workers.load(SeqCst) < MOST_WORKERS {
            let _ = self.add_worker();
        }
    }

    fn work(self: &Arc<Self>) {
        // With slack, our timer would expire together with a target's.
        let _ = nix::sys::prctl::set_timerslack(1);
        let mut buffer = vec![0; LARGEST_STACK_BYTES];
        loop {
            let mut lead = Some(locked(&self.round));
            self.idle.fetch_sub(1, SeqCst);
            while let Some(round) = &mut lead {
                let Some((tid, thread)) = self.next_thread(round) else { return };
                // Another worker may still be waiting for it to stop.
                let Ok(mut thread) = thread.try_lock() else {
                    locked(&self.targets).remove_if_gone(tid);
                    continue;
                };
                let time_ns = round.time_ns;
                let mut look = Look { settings: self.settings, queue: &self.queue, time_ns, buffer: &mut buffer };
                let outcome = thread.look(&mut look, || {
                    self.waiting.fetch_add(1, SeqCst);
                    self.keep_one_in_reserve();
                    lead = None;
                });
                self.waiting.fetch_sub(usize::from(lead.is_none()), SeqCst);
                match outcome {
                    Outcome::Lives => {}
                    Outcome::CalledExec => locked(&self.targets).drop_if_left_out(thread.pid),
                    Outcome::Ended | Outcome::Died => locked(&self.targets).remove_thread(tid),
                }
                if outcome == Outcome::Died {
                    return self.keep_one_in_reserve();
                }
            }
            self.idle.fetch_add(1, SeqCst);
        }
    }

    /// Sleeps if the round is over. `None` once the recording has ended.
    fn next_thread(&self, round: &mut Round) -> Option<(Tid, Arc<Mutex<Thread>>)> {
        while round.threads.is_empty() {
            let is_first = round.time_ns == 0;
            self.has_made_a_round.fetch_or(!is_first, SeqCst);
            let period_ns = self.settings.period_ns;
            let random_ns = period_ns / 2 + fastrand::u64(..period_ns);
            // One slow round, such as the first or one that lost its CPU, must not leave the target unseen for long.
            let cost_ns = if is_first { 0 } else { now_ns() - round.time_ns };
            let due_ns = round.time_ns + random_ns.max(cost_ns.min(round.earlier_cost_ns) * TIME_PER_ROUND);
            // The first round comes at once, so that no wait is missed at the start.
            self.sleep_until(if is_first { 0 } else { due_ns })?;
            let time_ns = now_ns();
            let mut targets = locked(&self.targets);
            targets.find_new();
            *round = Round { threads: targets.threads().collect(), time_ns, earlier_cost_ns: cost_ns };
            // The first of several threads is looked at sooner after our own wake-up.
            fastrand::shuffle(&mut round.threads);
        }
        round.threads.pop().filter(|_| !self.queue.has_ended.load(Relaxed))
    }

    /// And until the recording is not paused. `None` once it has ended.
    fn sleep_until(&self, due_ns: u64) -> Option<()> {
        while !self.queue.has_ended.load(Relaxed) {
            let (is_sampling, left_ns) = (self.queue.is_sampling.load(Relaxed), due_ns.saturating_sub(now_ns()));
            if is_sampling && left_ns == 0 {
                return Some(());
            }
            let pause_ns = if due_ns == 0 { 200_000 } else { LONGEST_SLEEP_NS };
            sleep(Duration::from_nanos(if is_sampling { left_ns.min(LONGEST_SLEEP_NS) } else { pause_ns }));
            if due_ns != 0 && (!is_sampling || left_ns > LONGEST_SLEEP_NS) {
                let mut targets = locked(&self.targets);
                targets.find_new();
                let paused = targets.threads().filter(|_| !is_sampling);
                paused.for_each(|(_, thread)| _ = thread.try_lock().map(|mut thread| thread.pass_over()));
            }
        }
        None
    }
}

impl Feeder for Arc<Tracer> {
    fn catch_up(&mut self) {
        let started = Instant::now();
        while self.queue.is_sampling.load(Relaxed)
            && (!self.has_made_a_round.load(SeqCst) && started.elapsed() < FIRST_ROUND_PATIENCE
                || self.waiting.load(SeqCst) > 0 && started.elapsed() < STOP_PATIENCE)
        {
            sleep(Duration::from_micros(200));
        }
    }

    fn command_started(&mut self) {
        locked(&self.targets).find_command();
    }

    fn cause_of_shortfall(&self) -> &'static str {
        "the ptrace backend misses processes and threads that live for only milliseconds, and work in bursts of microseconds; eBPF, with sudo, does not"
    }
}
