//! One exchange with the server, and what its answer means.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, parse_pem};

use super::credentials::{Credentials, Secret, read_text};
use super::endpoint::Endpoint;
use super::request::Request;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Far more than is shown, so that a secret in what is shown is whole, and can be hidden.
const MOST_ANSWER_BYTES: u64 = 64 << 10;
const MOST_REASON_CHARACTERS: usize = 300;

pub struct Server {
    pub(super) endpoint: Endpoint,
    tenant: Option<String>,
    credentials: Option<Credentials>,
    client: Agent,
}

pub enum Outcome {
    Taken,
    /// The server found the request invalid, so it would fare no better again.
    Invalid(String),
    Failed(Setback),
}

pub struct Setback {
    pub reason: String,
    pub retry_after: Option<Duration>,
    /// The server answered, and its answer may be due to this request alone.
    pub may_be_this_request: bool,
}

impl Setback {
    pub fn of(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), retry_after: None, may_be_this_request: false }
    }
}

pub fn read_authorities(path: &Path) -> Result<RootCerts> {
    let read = || {
        let text = read_text(path, 4 << 20)?;
        let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
        let mut certificates = Vec::new();
        for item in parse_pem(lines.join("\n").as_bytes()) {
            if let PemItem::Certificate(certificate) = item.map_err(|_| anyhow!("it is damaged"))? {
                certificates.push(certificate);
            }
        }
        ensure!(!certificates.is_empty(), "it holds no certificate");
        Ok(RootCerts::new_with_certs(&certificates))
    };
    read().map_err(|error| anyhow!("--push-ca {}: {error}; give the authority's certificate as PEM", path.display()))
}

impl Server {
    pub fn new(
        endpoint: Endpoint,
        tenant: Option<String>,
        credentials: Option<Credentials>,
        authorities: Option<RootCerts>,
    ) -> Self {
        let mut config = sampler_system::https::client_trusting(
            authorities.unwrap_or_else(sampler_system::https::usual_authorities),
        )
        .user_agent(concat!("sampler/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        // Neither the credentials nor the profile go anywhere that the user did not name.
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(REQUEST_TIMEOUT));
        if endpoint.is_loopback {
            config = config.proxy(None);
        }
        Self { endpoint, tenant, credentials, client: config.build().into() }
    }

    pub(super) fn send(&self, request: &Request) -> Outcome {
        let secret = self.credentials.as_ref().map(Credentials::current).transpose();
        let outcome = secret.and_then(|secret| self.exchange(request, secret.as_ref()));
        outcome.unwrap_or_else(|error| Outcome::Failed(Setback::of(error)))
    }

    fn exchange(&self, request: &Request, secret: Option<&Secret>) -> Result<Outcome> {
        let mut post = (self.client.post(format!("{}/ingest", self.endpoint)))
            .query("name", &request.name)
            .query("from", request.from.to_string())
            .query("until", request.until.to_string())
            .query_pairs([("format", "pprof"), ("spyName", "sampler")])
            .content_type("application/octet-stream");
        if let Some(tenant) = &self.tenant {
            post = post.header("X-Scope-OrgID", tenant);
        }
        if let Some(secret) = secret {
            post = post.header("Authorization", &secret.header);
        }
        let (head, body) = post.send(&request.body)?.into_parts();
        let mut answer = Vec::new();
        // The status code decides the outcome, even if the body never arrives.
        let _ = body.into_reader().take(MOST_ANSWER_BYTES).read_to_end(&mut answer);
        let answer = String::from_utf8_lossy(&answer);
        let answer = secret.map_or_else(|| answer.to_string(), |secret| secret.hide_in(&answer));
        let words: Vec<_> = answer.split_whitespace().collect();
        let reason = format!("{}: {:.MOST_REASON_CHARACTERS$}", head.status, words.join(" "));
        let reason = reason.trim_end_matches(": ").to_owned();
        let retry_after =
            head.headers.get("Retry-After").and_then(|value| delay(value.to_str().ok()?, Timestamp::now()));
        let failed =
            |reason, may_be_this_request| Outcome::Failed(Setback { reason, retry_after, may_be_this_request });
        Ok(match head.status.as_u16() {
            200..300 => Outcome::Taken,
            300..400 => failed(format!("{reason}; redirects are not followed, so give --push the final URL"), false),
            401 | 403 => failed(format!("{reason}; check the credentials and --tenant"), false),
            404 | 405 => failed(format!("{reason}; check the URL of --push"), false),
            400 | 413 | 414 | 415 => Outcome::Invalid(reason),
            // Pyroscope gives 422 for its own outages too, and only the message tells them apart.
            422 if answer.contains("invalid_argument") => Outcome::Invalid(reason),
            _ => failed(reason, true),
        })
    }
}

/// `Retry-After` is a number of seconds or a date.
fn delay(text: &str, now: Timestamp) -> Option<Duration> {
    let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    text.trim().parse().ok().map(Duration::from_secs).or_else(|| date()?.duration_since(now).try_into().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_retry_after_are_read() {
        let now = "2024-03-01T10:00:00Z".parse().unwrap();
        let seconds = |text| delay(text, now).map(|delay| delay.as_secs());
        assert_eq!(["7", "Fri, 01 Mar 2024 10:02:00 GMT"].map(seconds), [Some(7), Some(120)]);
        assert_eq!(["-1", "soon", "Fri, 01 Mar 2024 09:00:00 GMT"].map(seconds), [None; 3]);
    }
}
