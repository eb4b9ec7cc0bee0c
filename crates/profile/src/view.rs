//! A profile as the user asked to see it: which frames, which stacks, and how they are told apart.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use globset::GlobSet;
use indexmap::IndexMap;
use regex::Regex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::names::with_module;
use super::{AggregatedSample, Event, Function, Language, Profile, ShownAs, mapping, selection, short_paths};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Frames {
    #[default]
    Mixed,
    Python,
    Native,
    All,
    Own,
}

crate::choices!(Frames {
    Mixed => ("mixed", "Python and native frames in call order, without the interpreter's plumbing"),
    Python => ("python", "Python frames alone"),
    Native => ("native", "Native and kernel frames alone"),
    All => ("all", "Every frame"),
    Own => ("own", "Your own functions, and the one call that leaves them"),
});

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Own,
    Total,
}

crate::choices!(Sort {
    Own => ("self", "By the samples in the function itself"),
    Total => ("total", "By the samples in it and in what it calls"),
});

#[derive(Clone, Default)]
pub struct Options {
    /// The name of the event to show, if not the first.
    pub show: Option<String>,
    pub frames: Frames,
    pub lines: bool,
    pub addresses: bool,
    pub threads: bool,
    pub no_kernel: bool,
    /// The keys and values of `--where`.
    pub labels: Vec<(String, String)>,
    /// The keys of `--by`. They only take effect through a [`Split`](crate::Split).
    pub by: Vec<String>,
    pub focus: Option<Regex>,
    pub ignore: Option<Regex>,
    pub hide: Option<Regex>,
    pub include_files: GlobSet,
    pub exclude_files: GlobSet,
    /// The files and modules of the user's own code. If empty, that is told by where it is installed.
    pub own: GlobSet,
    pub no_source: bool,
    pub sort: Sort,
    pub top: Option<usize>,
    pub callers: Option<Regex>,
    pub callees: Option<Regex>,
    pub source: Option<Regex>,
    pub annotate: Option<Regex>,
    /// Set for a call tree in place of the totals.
    pub tree_cutoff_percent: Option<f64>,
}

impl Options {
    /// Whether a label, a pattern or a glob may leave something out.
    pub fn has_filters(&self) -> bool {
        [&self.focus, &self.ignore, &self.hide].iter().any(|pattern| pattern.is_some())
            || !self.labels.is_empty()
            || !self.include_files.is_empty()
            || !self.exclude_files.is_empty()
    }

    pub fn without_filters(&self) -> Self {
        let Self { show, frames, own, no_kernel, .. } = self.clone();
        Self { show, frames, own, no_kernel, ..Self::default() }
    }

    pub fn shows(&self, language: Language) -> bool {
        match language {
            Language::Python => self.frames != Frames::Native,
            Language::Native => self.frames != Frames::Python,
            Language::Label => true,
            Language::Kernel => self.frames != Frames::Python && !self.no_kernel,
        }
    }
}

pub struct View<'a> {
    pub profile: &'a Profile,
    /// The same without the frames that `--by` adds, for storing it.
    pub unsplit: &'a Profile,
    pub options: &'a Options,
    pub event: &'a Event,
    /// Its index in the profile's events.
    pub event_index: u32,
    /// Each distinct stack of that event, and its value in [`View::unit`].
    pub stacks: IndexMap<ViewStack<'a>, u64, FxBuildHasher>,
    /// The weight, in the event's own unit, that a value of 1 stands for.
    pub weight_of_one: f64,
    /// The value of each of that event's aggregates, in order, filtered out or not.
    pub aggregate_values: Vec<u64>,
    /// What is shown of each of the profile's stacks, unless it is filtered out.
    shown: Vec<Option<Rc<[Frame]>>>,
    /// It was asked to, and the profile has their names.
    pub shows_threads: bool,
    short_paths: FxHashMap<&'a str, &'a str>,
    build_marks: FxHashMap<&'a str, String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ViewStack<'a> {
    /// Empty where the profile does not say.
    pub process: &'a str,
    pub thread: Option<&'a str>,
    pub truncated: bool,
    /// Root first.
    pub frames: Rc<[Frame]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    pub function: u32,
    /// The line with `--lines`, a native frame's address with `--addresses`, and otherwise 0.
    pub detail: u64,
}

/// One word and not two, since every frame of every stack is hashed.
impl Hash for Frame {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.detail.rotate_left(32) ^ u64::from(self.function));
    }
}

impl<'a> View<'a> {
    pub fn new(profile: &'a Profile, options: &'a Options) -> Self {
        let files = profile.functions.iter().map(|function| function.file.as_str());
        let short_paths = short_paths::shorten(files, profile.health.is_none());
        let shows_threads = options.threads && profile.threads.iter().any(|thread| !thread.name.is_empty());
        let index =
            options.show.as_ref().and_then(|name| profile.events.iter().position(|event| event.is_called(name)));
        let (index, event) = (index.unwrap_or(0) as u32, &profile.events[index.unwrap_or(0)]);
        let mut view = Self {
            profile,
            unsplit: profile,
            options,
            event,
            event_index: index,
            stacks: IndexMap::default(),
            weight_of_one: 1.0,
            aggregate_values: Vec::new(),
            shown: Vec::new(),
            shows_threads,
            short_paths,
            build_marks: mapping::build_marks(&profile.functions),
        };
        view.shown = selection::select(&view);
        let aggregates = || profile.aggregates.iter().filter(|aggregate| aggregate.event == index);
        let sum = |field: fn(&AggregatedSample) -> u64| {
            aggregates().map(|aggregate| u128::from(field(aggregate))).sum::<u128>()
        };
        let (values, weight) = match event.shown_as {
            ShownAs::Samples => (sum(|aggregate| aggregate.samples), sum(|aggregate| aggregate.weight)),
            ShownAs::Microseconds => (1, 1000),
            ShownAs::Weight => (1, 1),
        };
        view.weight_of_one = weight as f64 / values.max(1) as f64;
        // Rounding the running sum, and not each value, keeps the total exact.
        let in_units = |part: u128| (part * values + weight / 2).checked_div(weight).unwrap_or(0) as u64;
        let (mut weight_so_far, mut before) = (0, 0);
        view.stacks.reserve(aggregates().count().min(profile.stacks.len()));
        for aggregate in aggregates() {
            weight_so_far += u128::from(aggregate.weight);
            let after = in_units(weight_so_far);
            let value = after - std::mem::replace(&mut before, after);
            view.aggregate_values.push(value);
            let thread = &profile.threads[aggregate.thread as usize];
            if let Some(frames) = view.shared_frames_of(aggregate).cloned().filter(|_| value > 0) {
                let truncated = view.is_truncated(aggregate);
                let key =
                    ViewStack { process: &thread.process_name, thread: view.thread_of(aggregate), truncated, frames };
                *view.stacks.entry(key).or_default() += value;
            }
        }
        view
    }

    pub fn unit(&self) -> &'a str {
        match self.event.shown_as {
            ShownAs::Samples => "samples",
            ShownAs::Microseconds => "microseconds",
            ShownAs::Weight => &self.event.unit,
        }
    }

    /// `None` if its stack is filtered out.
    pub fn frames_of(&self, aggregate: &AggregatedSample) -> Option<&[Frame]> {
        self.shared_frames_of(aggregate).map(Rc::as_ref)
    }

    fn shared_frames_of(&self, aggregate: &AggregatedSample) -> Option<&Rc<[Frame]>> {
        let frames = self.shown[aggregate.stack as usize].as_ref();
        frames.filter(|_| self.profile.has_labels(aggregate, &self.options.labels))
    }

    /// How many frames at the root are those of `--by`. The mark of a truncated stack goes after them.
    pub fn label_frames(&self, frames: &[Frame]) -> usize {
        frames.iter().take_while(|frame| self.function(frame.function).language == Language::Label).count()
    }

    pub fn thread_of(&self, aggregate: &AggregatedSample) -> Option<&'a str> {
        self.shows_threads.then(|| self.profile.threads[aggregate.thread as usize].name.as_str())
    }

    /// Whether a function can have several rows in a table.
    pub fn splits_functions(&self) -> bool {
        self.options.lines || self.options.addresses || self.shows_threads
    }

    /// With `--lines`, the frame's line if it is known.
    pub fn line_of(&self, frame: Frame) -> Option<u64> {
        (self.options.lines && frame.detail != 0).then_some(frame.detail)
    }

    /// With `--addresses`, a native frame's address as text.
    pub fn address_of(&self, frame: Frame) -> Option<String> {
        (self.options.addresses && frame.detail != 0).then(|| format!("{:#x}", frame.detail))
    }

    /// Whether it is of the event that is shown.
    pub fn is_of_event(&self, aggregate: &AggregatedSample) -> bool {
        aggregate.event == self.event_index
    }

    /// Whether frames of the kinds that are shown are missing from its stack.
    pub fn is_truncated(&self, aggregate: &AggregatedSample) -> bool {
        let stack = &self.profile.stacks[aggregate.stack as usize];
        match self.options.frames {
            Frames::Python => stack.python_truncated,
            Frames::Native => stack.native_truncated,
            Frames::Mixed | Frames::All | Frames::Own => stack.python_truncated || stack.native_truncated,
        }
    }

    pub fn total(&self) -> u64 {
        self.stacks.values().sum()
    }

    pub fn function(&self, function: u32) -> &'a Function {
        &self.profile.functions[function as usize]
    }

    /// A frame as folded stacks and tables show it.
    pub fn display_name(&self, frame: Frame) -> Cow<'a, str> {
        let function = self.function(frame.function);
        let (name, file) = (&function.name, self.short_path(frame.function));
        match (function.language, frame.detail) {
            (Language::Kernel, _) => format!("{name}_[k]").into(),
            (Language::Native, address) if self.options.addresses && address != 0 => {
                format!("{}{}+{address:#x}", function.mapping.path, self.build_mark(function)).into()
            }
            (Language::Native, 0) if !self.build_mark(function).is_empty() => {
                with_module(name, &self.module_display_name(frame.function)).map_or(name.into(), Cow::Owned)
            }
            (Language::Native, 0) | (Language::Label, _) => name.into(),
            (Language::Python, 0) => format!("{name} ({file})").into(),
            (_, line) => format!("{name} ({file}:{line})").into(),
        }
    }

    pub fn matches(&self, pattern: &Regex, function: u32) -> bool {
        pattern.is_match(&self.function(function).name)
            || pattern.is_match(&self.display_name(Frame { function, detail: 0 }))
    }

    /// Whether the function's source file or module matches, by its path or by its name.
    pub(crate) fn is_in_files(&self, globs: &GlobSet, index: u32) -> bool {
        let function = self.function(index);
        let file_name = function.file.rsplit('/').next().unwrap_or_default();
        let paths =
            [&function.file, self.short_path(index), file_name, &function.mapping.path, function.mapping.file_name()];
        paths.iter().any(|path| !path.is_empty() && globs.is_match(path))
    }

    pub fn matching(&self, pattern: &Regex) -> impl Iterator<Item = u32> {
        (0..self.profile.functions.len() as u32).filter(move |&function| self.matches(pattern, function))
    }

    /// The file name of the function's module, with the start of its build id where builds share that name.
    pub fn module_display_name(&self, function: u32) -> String {
        let function = self.function(function);
        format!("{}{}", function.mapping.file_name(), self.build_mark(function))
    }

    fn build_mark(&self, function: &Function) -> &str {
        self.build_marks.get(function.mapping.build_id.as_str()).map_or("", String::as_str)
    }

    /// The function's source file, as short as tells it from the others.
    pub fn short_path(&self, function: u32) -> &'a str {
        self.short_paths[self.function(function).file.as_str()]
    }
}
