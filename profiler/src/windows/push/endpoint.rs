//! The address that `--push` gives.

use std::fmt;
use std::net::IpAddr;

use ureq::http::Uri;

#[derive(Clone)]
pub struct Endpoint {
    /// Without `/ingest`, or a slash at its end.
    base: String,
    pub is_encrypted: bool,
    pub is_loopback: bool,
}

impl Endpoint {
    /// No error repeats the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        const NO_URL: &str = "give the server's URL, such as http://localhost:4040";
        if text.contains('@') {
            return Err(
                "other users can read a password on the command line; use --push-credentials FILE, or SAMPLER_PUSH_USER and SAMPLER_PUSH_PASSWORD",
            );
        }
        if text.contains(['?', '#']) {
            return Err("give the server's URL with no query; --service and --tag set the labels");
        }
        let url: Uri = text.trim().parse().map_err(|_| NO_URL)?;
        let scheme = url.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https")).ok_or(NO_URL)?;
        let authority = url.authority().filter(|authority| !authority.host().is_empty()).ok_or(NO_URL)?;
        let host = authority.host();
        if authority.as_str() != host && authority.port_u16().is_none_or(|port| port == 0) {
            return Err("give a port from 1 to 65535");
        }
        let path = url.path().trim_end_matches('/');
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        Ok(Self {
            base: format!("{scheme}://{authority}{}", path.strip_suffix("/ingest").unwrap_or(path)),
            is_encrypted: scheme == "https",
            is_loopback: host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback()),
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.base)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_server_agree() {
        for text in ["https://[::1]:4040/a", "HTTPS://[::1]:4040/a/", " https://[::1]:4040/a/ingest"] {
            let endpoint = Endpoint::parse(text).unwrap();
            assert_eq!(
                (&*endpoint.base, endpoint.is_encrypted, endpoint.is_loopback),
                ("https://[::1]:4040/a", true, true)
            );
        }
        for text in ["", "localhost:4040", "ftp://localhost", "http://", "http://:1", "http://a:99999", "http://a b"] {
            assert!(Endpoint::parse(text).is_err(), "{text}");
        }
    }
}
