//! All that has been recorded so far, on its way to being a profile.

use std::collections::HashMap;

use rustc_hash::FxHashMap;
use sampler_profile::health::Health;
use sampler_profile::{Profile, Run, tidied};
use sampler_symbolize::FileAddress;
use sampler_symbolize::symbols::Resolved;
use sampler_system::pods::PodContainer;

use super::symbolizer::{SampledModule, Symbolizer};
use super::{samples, source_files, stacks};
use crate::Events;
use crate::address_space::ModuleId;
use crate::aggregation::Stacks;

/// It shares nothing that changes with the recorder, so another thread can do the slow part.
pub struct Snapshot {
    pub(crate) stacks: Stacks,
    pub(crate) modules: FxHashMap<ModuleId, SampledModule>,
    pub(crate) kernel_names: FxHashMap<FileAddress, Resolved>,
    pub(crate) pod_containers: HashMap<String, PodContainer>,
    pub(crate) events: Events,
    pub(crate) run: Run,
    pub(crate) health: Health,
}

impl Snapshot {
    /// `symbolizer` may hold those of earlier snapshots of the same recorder.
    pub fn into_profile(mut self, symbolizer: &mut Symbolizer) -> Profile {
        symbolizer.enter_window(self.run.started_monotonic_ns, &self.modules);
        symbolizer.resolve(&self.stacks, &self.modules);
        self.run.sources = source_files::check(&mut self, symbolizer);
        self.stacks.python_functions.tell_apart();
        let mut health = self.health.clone();
        health.warnings.extend(symbolizer.warnings());
        let mut profile = stacks::symbolize_stacks(&self, symbolizer, &mut health);
        samples::fill_in(&mut profile, &self);
        tidied(Profile { run: self.run, health: Some(health), ..profile })
    }
}
