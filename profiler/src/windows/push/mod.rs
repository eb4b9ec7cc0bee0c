//! Sends windows to Grafana Pyroscope.
//!
//! Every request goes through the spool, from which a thread of its own sends it. So whoever adds
//! a window never waits for the network, and the end of the process loses nothing.

mod credentials;
mod endpoint;
mod labels;
mod request;
mod sender;
mod server;
mod spool;

use std::time::Duration;

use anyhow::{Result, ensure};
use sampler_formats::text::counted;
use sampler_profile::Profile;
use sampler_profile::view::Options;

pub use self::credentials::{Credentials, VARIABLES as CREDENTIAL_VARIABLES};
pub use self::endpoint::Endpoint;
pub use self::labels::{SeriesLabels, service_name, tenant};
use self::sender::Sender;
pub use self::server::{Server, read_authorities};
pub use self::spool::Spool;
use super::warnings::Warnings;
use crate::ui::Messages;

/// How long the end of the run waits for the server.
const LAST_CHANCE: Duration = Duration::from_secs(3);

pub struct Pusher {
    labels: SeriesLabels,
    spool: Spool,
    sender: Sender,
    endpoint: Endpoint,
    warnings: Warnings,
    messages: Messages,
    /// Those that the spool could not hold.
    crowded_out: u64,
}

impl Pusher {
    /// It starts on what an earlier run left in the spool.
    pub fn start(server: Server, spool: Spool, labels: SeriesLabels, messages: Messages) -> Result<Self> {
        let (endpoint, warnings) = (server.endpoint.clone(), Warnings::new(messages));
        let sender = Sender::start(server, spool.clone(), messages)?;
        Ok(Self { labels, spool, sender, endpoint, warnings, messages, crowded_out: 0 })
    }

    pub(super) fn add(&mut self, window: &Profile, options: &Options) {
        for request in request::all_for(window, options, &self.labels) {
            if let Err(error) = self.spool.add(request) {
                let spool = &self.spool;
                self.warnings.say_once(&format!(
                    "cannot write to the spool {spool}: {error}; profiles wait in memory until that is mended"
                ));
            }
        }
        self.crowded_out += self.spool.trim();
        if self.crowded_out > 0 {
            self.warnings.say_once("the spool is full, so its oldest profiles are dropped; raise --spool-size");
        }
        self.sender.wake();
    }

    /// It fails if a profile will never reach the server.
    pub(super) fn close(self) -> Result<()> {
        let Self { sender, spool, endpoint, messages, crowded_out, .. } = self;
        let delivery = sender.finish(LAST_CHANCE);
        messages.status(format_args!("Pushed {} to {endpoint}", counted(delivery.pushed, "profile")));
        let losses = [
            (delivery.invalid, format!("refused by the server, and set aside in {spool}")),
            (crowded_out + spool.write_those_in_memory(), "dropped for want of room in the spool".to_owned()),
            (delivery.damaged, "damaged in the spool".to_owned()),
        ];
        let waiting = spool.names().len() as u64;
        if waiting > 0 {
            messages.warn(format_args!(
                "left {} in the spool {spool}, for the next run with this server, tenant and service to send",
                counted(waiting, "profile")
            ));
        }
        let lost: u64 = losses.iter().map(|(count, _)| count).sum();
        let causes = losses.iter().filter(|(count, _)| *count > 0).map(|(count, cause)| format!("{count} {cause}"));
        ensure!(
            lost == 0,
            "{} did not reach the server: {}",
            counted(lost, "profile"),
            Vec::from_iter(causes).join("; ")
        );
        Ok(())
    }
}
