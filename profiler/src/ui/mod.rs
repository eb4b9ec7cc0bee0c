//! What the user sees on standard error. A failure to write there never ends a recording.

mod progress;
pub mod top;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, BufWriter, Write, stderr};

pub use progress::Progress;
use sampler_formats::table::write_totals;
use sampler_formats::text::printable;
use sampler_formats::{health, summary};
use sampler_profile::Role;
use sampler_profile::labels::GIL;
use sampler_profile::view::{Sort, View};

const TOP_FUNCTIONS: usize = 10;
const MOST_WARNINGS: usize = 20;

#[derive(Clone, Copy)]
pub struct Messages {
    /// Keeps only warnings.
    pub quiet: bool,
}

impl Messages {
    fn line(text: impl Display) {
        let _ = stderr().write_all(format!("{}\n", printable(&text.to_string())).as_bytes());
    }

    pub fn status(self, text: impl Display) {
        if !self.quiet {
            Self::line(text);
        }
    }

    pub fn note(self, text: impl Display) {
        self.status(format_args!("sampler: note: {text}"));
    }

    pub fn warn(self, text: impl Display) {
        Self::line(format_args!("sampler: warning: {text}"));
    }

    /// The lines to blame, the run's health, and its warnings. The top functions are added where options ask for what
    /// only they show, and where several events give them more columns.
    pub fn summary(self, view: &View<'_>) {
        let options = view.options;
        let own_events =
            view.profile.events.iter().filter(|event| !event.role.is_elapsed() && !event.role.is_memory()).count();
        let needs_table = view.splits_functions()
            || options.threads
            || !options.by.is_empty()
            || options.top.is_some()
            || options.sort != Sort::default()
            || options.callers.is_some()
            || options.callees.is_some()
            || own_events > 1;
        let table = |out: &mut dyn Write| if needs_table { write_top_functions(view, out) } else { Ok(()) };
        self.close(view, |out| summary::write(view, table, out));
    }

    /// The same for a sum of windows, whose stacks are too incomplete to blame a line.
    pub fn summary_of_windows(self, view: &View<'_>) {
        self.close(view, |out| {
            write_top_functions(view, out)?;
            let unnamed = view.profile.health.iter().flat_map(|health| &health.unnamed);
            let modules: Vec<_> = unnamed.map(|shortfall| shortfall.module.trim_matches(['[', ']'])).collect();
            health::write_what_matters(view.profile, &modules, out)
        });
    }

    fn close(self, view: &View<'_>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if !self.quiet {
            let _ = write(&mut BufWriter::new(stderr()));
        }
        let warnings = view.profile.warnings();
        warnings.iter().take(MOST_WARNINGS).for_each(|warning| self.warn(warning));
        if warnings.len() > MOST_WARNINGS {
            self.warn(format_args!(
                "and {} more, which a .txt or .totals.json output lists",
                warnings.len() - MOST_WARNINGS
            ));
        }
        self.explain_filters(view);
    }

    /// Warns of labels that the profile lacks, and of filters that leave nothing.
    pub fn explain_filters(self, view: &View<'_>) {
        let (profile, options) = (view.profile, view.options);
        if profile.aggregates.is_empty() {
            return;
        }
        let (keys, wanted) = (profile.label_keys(), options.labels.iter().map(|(key, _)| key));
        let is_of_gil = view.event.role == Role::GilBlame || wanted.clone().chain(&options.by).any(|key| key == GIL);
        if is_of_gil && profile.run.has_free_threaded_python && !keys.contains(GIL) {
            self.warn("this Python is free-threaded, and has no GIL");
        } else if view.event.role == Role::GilBlame && view.aggregate_values.is_empty() {
            self.note("no thread waited for the GIL while another held it");
        } else if view.event.role == Role::LoopStall && view.aggregate_values.is_empty() && !options.has_filters() {
            self.note("no callback stalled an event loop");
        } else if let Some(key) = wanted.chain(&options.by).find(|key| !keys.contains(key.as_str())) {
            let remedy = if keys.is_empty() {
                "it has no labels at all".to_owned()
            } else {
                format!("its labels are {}", some_of(keys))
            };
            self.warn(format_args!("no sample of the profile has a label called {key}; {remedy}"));
        } else if let Some((key, value)) = options.labels.iter().find(|&label| {
            !profile.aggregates.iter().any(|aggregate| profile.has_labels(aggregate, std::slice::from_ref(label)))
        }) {
            let values = profile.aggregates.iter().flat_map(|aggregate| profile.label_values(aggregate, key));
            self.warn(format_args!(
                "no sample has {key}={value}; the values of {key} are {}",
                some_of(values.collect())
            ));
        } else if profile.aggregates.iter().all(|aggregate| view.frames_of(aggregate).is_none()) {
            self.warn("no sample passes the filters; loosen --focus or --ignore, or --where");
        }
    }
}

fn write_top_functions(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    if view.total() > 0 {
        writeln!(out)?;
        write_totals(view, view.options.top.unwrap_or(TOP_FUNCTIONS), out)?;
        writeln!(out)?;
    }
    Ok(())
}

fn some_of(all: BTreeSet<impl Display>) -> String {
    const MOST_LISTED: usize = 10;
    let listed = all.iter().take(MOST_LISTED).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if all.len() > MOST_LISTED { format!("{listed} and {} more", all.len() - MOST_LISTED) } else { listed }
}
