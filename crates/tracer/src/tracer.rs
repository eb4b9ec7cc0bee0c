//! Decides what becomes of an event, from the package's answers so far.
//!
//! Any Python code may let another thread in, or come back here. So none runs while the state is borrowed, and no
//! object is dropped then.

use std::cell::{Cell, RefMut};
use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use crate::batch::{Batch, Event, Name};
use crate::cpython::{Object, Result, UnderGil, monotonic_ns};

/// A program may compile code without end, and a plan keeps its code alive.
const MOST_PLANS: usize = 50_000;
/// About 4,000 calls. Each send wakes the recorder, which costs as much as a hundred of them.
const BYTES_FOR_EACH_FLUSH: usize = 24 << 10;

/// What the package gave to `connect`.
pub struct Package {
    pub plan: Object,
    pub thread_id: Object,
    pub flush: Object,
    pub describing: Object,
    pub is_describing: Object,
}

enum Action {
    Ignore,
    PassOn,
    Report(Name),
}

struct Plan {
    action: Action,
    /// Held so that no other object gets its id.
    _subject: Object,
}

#[derive(Default)]
struct State {
    plans: FxHashMap<usize, Plan>,
    batch: Batch,
    unflushed_bytes: usize,
    /// Each takes a record.
    queues: Vec<Object>,
    in_child: bool,
    /// Each change outdates what is known of the threads.
    epoch: u64,
}

#[derive(Clone, Copy)]
struct Thread {
    epoch: u64,
    /// 0 if its events are the package's.
    tid: u64,
    open_calls: u64,
}

static PACKAGE: OnceLock<Package> = OnceLock::new();
static STATE: LazyLock<UnderGil<State>> = LazyLock::new(|| UnderGil::new(State::default()));

thread_local! {
    static THREAD: Cell<Thread> = const { Cell::new(Thread { epoch: 0, tid: 0, open_calls: 0 }) };
}

#[inline(always)]
fn state() -> RefMut<'static, State> {
    STATE.borrow()
}

pub fn connect(package: Package) {
    PACKAGE.get_or_init(|| package);
}

pub fn is_connected() -> bool {
    PACKAGE.get().is_some()
}

pub fn epoch() -> u64 {
    state().epoch
}

pub fn route(queues: Vec<Object>, in_child: bool) -> Result<()> {
    let sent = send();
    let mut state = state();
    (state.in_child, state.epoch) = (in_child, state.epoch + 1);
    let _old_queues = std::mem::replace(&mut state.queues, queues);
    drop(state);
    sent
}

pub fn forget_threads() {
    state().epoch += 1;
}

pub fn forget_plans() {
    let _old_plans = std::mem::take(&mut state().plans);
}

/// The queues are written in C, so no other thread's record can overtake this one.
pub fn send() -> Result<()> {
    let mut state = state();
    let Some(record) = state.batch.take() else { return Ok(()) };
    let queues = state.queues.clone();
    drop(state);
    let record = Object::text(&record)?;
    queues.iter().try_for_each(|queue| queue.call_with(&record).map(drop))
}

/// Records or ignores an event. False if it is left to the package.
#[inline(always)]
pub fn take(event: Event, subject: &Object) -> Result<bool> {
    // In a shared library, each look for a thread's variable is a call.
    THREAD.with(|thread| take_on(thread, event, subject))
}

#[inline(always)]
fn take_on(stored_thread: &Cell<Thread>, event: Event, subject: &Object) -> Result<bool> {
    let Some(package) = PACKAGE.get() else { return Ok(false) };
    let is_muted = !package.describing.is_empty_set()? && package.is_describing.call(&[])?.is_true()?;
    loop {
        let mut guard = state();
        let (state, mut thread) = (&mut *guard, stored_thread.get());
        let Some(plan) = state.plans.get_mut(&subject.id()) else {
            drop(guard);
            if !learn_plan(package, subject)? {
                return Ok(false);
            }
            continue;
        };
        let name = match &mut plan.action {
            Action::PassOn => return Ok(false),
            Action::Report(name) if !is_muted => name,
            _ => return Ok(true),
        };
        if thread.epoch != state.epoch {
            let epoch = state.epoch;
            drop(guard);
            learn_thread(package, epoch)?;
            continue;
        }
        if thread.tid == 0 {
            return Ok(false);
        }
        if state.batch.tid != thread.tid {
            drop(guard);
            send()?;
            self::state().batch.tid = thread.tid;
            continue;
        }
        state.unflushed_bytes += state.batch.add(event, name, monotonic_ns());
        thread.open_calls = thread.open_calls.saturating_add_signed(if event == Event::Return { -1 } else { 1 });
        stored_thread.set(thread);
        if state.unflushed_bytes >= BYTES_FOR_EACH_FLUSH || (state.in_child && thread.open_calls == 0) {
            state.unflushed_bytes = 0;
            drop(guard);
            send()?;
            package.flush.call(&[])?;
        }
        return Ok(true);
    }
}

/// False if the package has no answer that will last.
#[cold]
fn learn_plan(package: &Package, subject: &Object) -> Result<bool> {
    let answer = package.plan.call_with(subject)?;
    if answer.is_none() {
        return Ok(false);
    }
    let action = match answer.to_text()?.as_str() {
        "ignore" => Action::Ignore,
        "pass on" => Action::PassOn,
        json => Action::Report(Name::new(json.to_owned())),
    };
    if state().plans.len() >= MOST_PLANS {
        forget_plans();
    }
    let _replaced = state().plans.insert(subject.id(), Plan { action, _subject: subject.clone() });
    Ok(true)
}

#[cold]
fn learn_thread(package: &Package, epoch: u64) -> Result<()> {
    THREAD.set(Thread { epoch, tid: package.thread_id.call(&[])?.to_number()?, open_calls: 0 });
    Ok(())
}
