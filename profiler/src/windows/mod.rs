//! A recording that is cut into windows: where each goes, and what is said of them all.
//!
//! Nothing here runs on the recording thread, and nothing knows how a window was recorded.

mod archive;
pub mod push;
mod summary;
mod warnings;

use anyhow::{Result, ensure};
use sampler_formats::text::counted;
use sampler_profile::Profile;
use sampler_profile::view::{Options, View};

pub use self::archive::Archive;
use self::push::Pusher;
use self::summary::Summary;
use self::warnings::Warnings;
use crate::ui::Messages;

pub struct Windows {
    archive: Option<Archive>,
    pusher: Option<Pusher>,
    options: Options,
    summary: Summary,
    warnings: Warnings,
    messages: Messages,
    count: u64,
    unwritten: u64,
}

impl Windows {
    pub fn new(archive: Option<Archive>, pusher: Option<Pusher>, options: Options, messages: Messages) -> Self {
        let (summary, warnings) = (Summary::new(&options), Warnings::new(messages));
        Self { archive, pusher, options, summary, warnings, messages, count: 0, unwritten: 0 }
    }

    /// A failure costs this window alone.
    pub fn add(&mut self, window: Profile) {
        self.count += 1;
        if let Some(archive) = &self.archive {
            let written = archive.write(&window).inspect_err(|_| self.unwritten += 1);
            if let Err(error) = written.and_then(|name| archive.prune(&name)) {
                self.warnings.say_once(&format!("{error:#}"));
            }
        }
        if let Some(pusher) = &mut self.pusher {
            pusher.add(&window, &self.options);
        }
        let is_news = |warning: &&String| !summary::tells_of_idleness(warning);
        window.warnings().iter().filter(is_news).for_each(|warning| self.warnings.say_once(warning));
        self.summary.add(window);
    }

    /// Gives the totals. It fails if a window is missing from the folder, or will never reach the server.
    pub fn close(self) -> Result<()> {
        let Self { archive, pusher, options, summary, messages, count, unwritten, .. } = self;
        // The summary has applied these to each window.
        let options = Options { labels: Vec::new(), by: Vec::new(), ..options };
        summary.into_profile().iter().for_each(|whole| messages.summary_of_windows(&View::new(whole, &options)));
        if let Some(archive) = &archive {
            messages.status(format_args!("Wrote {} to {archive}", counted(count - unwritten, "window")));
        }
        let pushed = pusher.map_or(Ok(()), Pusher::close);
        if let (Err(error), 1..) = (&pushed, unwritten) {
            messages.warn(error);
        }
        ensure!(
            unwritten == 0,
            "{unwritten} of {} could not be written; free some space, or choose another folder with --output",
            counted(count, "window")
        );
        pushed
    }
}
