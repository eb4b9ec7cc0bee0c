//! One download from a debuginfod server, within the limits of elfutils' variables.

use std::env;
use std::fs::File;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sampler_system::https::{client_trusting, usual_authorities};
use ureq::http::Response;
use ureq::{Agent, Body};

const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// A server that sends less than this within the timeout has stalled.
const LEAST_PROGRESS_BYTES: u64 = 1024;

pub struct Downloader {
    client: Agent,
    /// For the answer to start, and then for each bit of progress.
    timeout: Option<Duration>,
    most_time: Option<Duration>,
    most_bytes: Option<u64>,
    pub retries: u32,
}

/// The user's own limit ended the download, so neither a retry nor a warning about the server would help.
#[derive(Debug)]
pub struct OverLimit(&'static str);

impl std::fmt::Display for OverLimit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "a debug file was left out, since it is above {}", self.0)
    }
}

impl std::error::Error for OverLimit {}

const TOO_LARGE: OverLimit = OverLimit("DEBUGINFOD_MAXSIZE");
const TOO_SLOW: OverLimit = OverLimit("DEBUGINFOD_MAXTIME");

fn variable(name: &str) -> Option<i64> {
    env::var(name).ok()?.trim().parse().ok()
}

/// As for elfutils, zero or less means no limit.
fn limit(name: &str, default: i64) -> Option<u64> {
    u64::try_from(variable(name).unwrap_or(default)).ok().filter(|&limit| limit > 0)
}

impl Downloader {
    pub fn from_environment() -> Self {
        let seconds = |name, default| limit(name, default).map(|limit| Duration::from_secs(limit.min(u32::MAX.into())));
        let (timeout, most_time) = (seconds("DEBUGINFOD_TIMEOUT", 90), seconds("DEBUGINFOD_MAXTIME", 0));
        let client = client_trusting(usual_authorities())
            .timeout_connect(timeout.map(|timeout| timeout.min(LONGEST_CONNECT)))
            .timeout_recv_response(timeout)
            .timeout_per_read(timeout)
            .timeout_global(most_time);
        Self {
            client: client.build().into(),
            timeout,
            most_time,
            most_bytes: limit("DEBUGINFOD_MAXSIZE", 0),
            retries: variable("DEBUGINFOD_RETRY_LIMIT").unwrap_or(2).clamp(0, 100) as u32,
        }
    }

    /// Calls `keep` with what writes the file. Gives false if the server does not have it.
    pub fn get(
        &self,
        url: &str,
        keep: impl FnOnce(&mut dyn FnMut(&mut File) -> Result<()>) -> Result<()>,
    ) -> Result<bool> {
        let (started, mut request) = (Instant::now(), self.client.get(url));
        if let Some(most) = self.most_bytes {
            request = request.header("X-DEBUGINFOD-MAXSIZE", most);
        }
        let outcome = match request.call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(false),
            Err(ureq::Error::StatusCode(406)) if self.most_bytes.is_some() => Err(TOO_LARGE.into()),
            Err(error) => Err(error.into()),
            Ok(mut response) => keep(&mut |file| self.copy(&mut response, file)),
        };
        ensure!(outcome.is_ok() || self.most_time.is_none_or(|most| started.elapsed() < most), TOO_SLOW);
        outcome.map(|()| true)
    }

    fn copy(&self, response: &mut Response<Body>, file: &mut File) -> Result<()> {
        let most_bytes = self.most_bytes.unwrap_or(u64::MAX);
        ensure!(response.body().content_length().unwrap_or(0) <= most_bytes, TOO_LARGE);
        let (mut body, mut buffer) = (response.body_mut().as_reader(), vec![0; 64 << 10]);
        let (mut bytes, mut last_progress) = (0, (0, Instant::now()));
        loop {
            let length = body.read(&mut buffer).map_err(ureq::Error::from)?;
            if length == 0 {
                return Ok(());
            }
            bytes += length as u64;
            ensure!(bytes <= most_bytes, TOO_LARGE);
            file.write_all(&buffer[..length])?;
            if bytes - last_progress.0 >= LEAST_PROGRESS_BYTES {
                last_progress = (bytes, Instant::now());
            } else if self.timeout.is_some_and(|timeout| last_progress.1.elapsed() > timeout) {
                return Err(ureq::Error::Timeout(ureq::Timeout::RecvBody).into());
            }
        }
    }
}

pub fn is_stall(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ureq::Error::Timeout(_)))
}
