//! A progress bar, which draws only on a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(duration: Option<Duration>, shown: bool) -> Self {
        const REDRAWS_A_SECOND: u8 = 5;
        let target =
            if shown { ProgressDrawTarget::stderr_with_hz(REDRAWS_A_SECOND) } else { ProgressDrawTarget::hidden() };
        let template = if duration.is_some() {
            "[{bar:30}] {percent:>3}% {elapsed}, {msg}"
        } else {
            "{spinner} {elapsed}, {msg}; Ctrl-C stops"
        };
        let style = ProgressStyle::with_template(template)
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        Self(
            ProgressBar::with_draw_target(duration.map(|duration| duration.as_millis() as u64), target)
                .with_style(style),
        )
    }

    pub fn update(&self, elapsed: Duration, samples: u64) {
        if !self.0.is_hidden() {
            self.0.set_position(elapsed.as_millis() as u64);
            self.0.set_message(format!("{samples} samples"));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
