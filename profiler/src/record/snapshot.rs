//! All that has been recorded so far, on its way to being a profile.

use rustc_hash::FxHashMap;

use super::names::{Nameable, Names};
use super::stacks::Stacks;
use super::target::ModuleId;
use super::{counting, naming, sources};
use crate::events::Mode;
use crate::ids::FileAddress;
use crate::profile::health::Health;
use crate::profile::{Event, Profile, Run, tidied};
use crate::symbols::Resolved;

/// It shares nothing that changes with the recorder, so another thread can do the slow part.
pub struct Snapshot {
    pub(super) stacks: Stacks,
    pub(super) modules: FxHashMap<ModuleId, Nameable>,
    pub(super) kernel_names: FxHashMap<FileAddress, Resolved>,
    pub(super) mode: Mode,
    pub(super) events: Vec<Event>,
    pub(super) run: Run,
    pub(super) health: Health,
}

impl Snapshot {
    /// `names` may hold those of earlier snapshots of the same recorder.
    pub fn into_profile(mut self, names: &mut Names) -> Profile {
        names.enter_window(self.run.started_monotonic_ns, &self.modules);
        names.resolve(&self.stacks, &self.modules);
        self.run.sources = sources::check(&mut self, names);
        self.stacks.python_functions.tell_apart();
        let mut health = self.health.clone();
        health.warnings.extend(names.warnings());
        let mut profile = naming::name_stacks(&self, names, &mut health);
        counting::fill_in(&mut profile, &self);
        tidied(Profile { run: self.run, health: Some(health), ..profile })
    }
}
