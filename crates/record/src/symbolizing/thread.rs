//! Symbolizes snapshots on a thread of its own, so that the recording never waits for that.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Context, Result, bail};
use sampler_profile::Profile;
use sampler_symbolize::symbols::Search;

use super::{Snapshot, Symbolizer};

const FAILED: &str = "symbolizing failed; please report this";

/// One recording's symbolizer, with its cache of the addresses that it has resolved.
#[derive(Clone)]
pub struct SharedSymbolizer(Arc<Mutex<Symbolizer>>);

impl SharedSymbolizer {
    pub fn new(debug_dirs: Vec<PathBuf>) -> Self {
        Self(Arc::new(Symbolizer::new(Search::new(debug_dirs)).into()))
    }

    pub fn lock(&self) -> MutexGuard<'_, Symbolizer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pending(&self, snapshot: Snapshot) -> Pending {
        Pending::Unnamed(snapshot.into(), self.clone())
    }
}

/// A profile that may still have to be symbolized, which any thread can do.
pub enum Pending {
    Unnamed(Box<Snapshot>, SharedSymbolizer),
    Named(Box<Profile>),
}

impl Pending {
    pub fn into_profile(self) -> Profile {
        match self {
            Self::Unnamed(snapshot, names) => snapshot.into_profile(&mut names.lock()),
            Self::Named(profile) => *profile,
        }
    }
}

/// Turns snapshots into profiles, and gives each to a `T`.
pub struct SymbolizerThread<T> {
    snapshots: Sender<Pending>,
    /// Holds a token for each snapshot that the thread can still accept.
    room: Receiver<()>,
    thread: thread::JoinHandle<T>,
}

impl<T: Send + 'static> SymbolizerThread<T> {
    /// It holds at most `capacity` snapshots. Start it before the recorder, whose priority it would inherit.
    pub fn start(capacity: usize, mut taker: T, give: fn(&mut T, Profile)) -> Result<Self> {
        let ((snapshots, inbox), (make_room, room)) = (channel::<Pending>(), channel());
        (0..capacity).for_each(|_| _ = make_room.send(()));
        let work = move || {
            for snapshot in inbox {
                give(&mut taker, snapshot.into_profile());
                let _ = make_room.send(());
            }
            taker
        };
        Ok(Self { snapshots, room, thread: thread::Builder::new().spawn(work).context("cannot start a thread")? })
    }

    /// Takes a snapshot only if there is room for it, and says whether there was. `take` gives
    /// `None` once the recording has ended.
    pub fn offer(&self, take: impl FnOnce() -> Result<Option<Pending>>) -> Result<bool> {
        match self.room.try_recv() {
            Ok(()) => {
                take()?.map_or(Ok(()), |snapshot| self.snapshots.send(snapshot)).ok().map(|()| true).context(FAILED)
            }
            Err(TryRecvError::Empty) => Ok(false),
            Err(TryRecvError::Disconnected) => bail!(FAILED),
        }
    }

    /// Waits for those that it holds.
    pub fn finish(self) -> Result<T> {
        drop(self.snapshots);
        self.thread.join().ok().context(FAILED)
    }
}
