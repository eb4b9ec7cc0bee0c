//! What the user sees on standard error. A failure to write there never ends a recording.

mod progress;
pub mod top;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{BufWriter, Write, stderr};

pub use progress::Progress;
use sampler_formats::health;
use sampler_formats::table::write_totals;
use sampler_formats::text::printable;
use sampler_profile::view::View;

const TOP_FUNCTIONS: usize = 10;
const TOP_SHORTFALLS: usize = 3;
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

    /// The top functions, the run's health, and its warnings.
    pub fn summary(self, view: &View<'_>) {
        if !self.quiet {
            let mut out = BufWriter::new(stderr());
            if view.total() > 0 {
                let _ = write_totals(view, view.options.top.unwrap_or(TOP_FUNCTIONS), &mut out)
                    .and_then(|()| writeln!(out));
            }
            let _ = health::write(view.profile, TOP_SHORTFALLS, &mut out);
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
        if let Some(key) = wanted.chain(&options.by).find(|key| !keys.contains(key.as_str())) {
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

fn some_of(all: BTreeSet<impl Display>) -> String {
    const MOST_LISTED: usize = 10;
    let listed = all.iter().take(MOST_LISTED).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if all.len() > MOST_LISTED { format!("{listed} and {} more", all.len() - MOST_LISTED) } else { listed }
}
