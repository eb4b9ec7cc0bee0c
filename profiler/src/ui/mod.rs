//! What the user sees on standard error. A failure to write there never ends a recording.

mod progress;
pub mod top;

use std::fmt::Display;
use std::io::{BufWriter, Write, stderr};

pub use progress::Progress;

use crate::format::health;
use crate::format::table::write_totals;
use crate::format::text::printable;
use crate::profile::view::View;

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
        if !view.profile.tallies.is_empty() && view.profile.tallies.iter().all(|tally| view.frames_of(tally).is_none())
        {
            self.warn("no sample passes the filters; loosen --focus or --ignore");
        }
    }
}
