//! What every HTTP client here starts from.

use std::sync::Arc;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

#[allow(deprecated, reason = "the other provider takes minutes to build")]
pub fn client_trusting(authorities: RootCerts) -> ConfigBuilder<AgentScope> {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(authorities).build();
    Agent::config_builder().tls_config(tls)
}
