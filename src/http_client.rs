//! What our outgoing HTTP requests share: the TLS set-up, for which reqwest is given no default.

use reqwest::{Client, ClientBuilder};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, crypto::ring};

/// With `may_use_tls` it trusts the system's roots. Without, it is spared reading them.
pub fn builder(may_use_tls: bool) -> Result<ClientBuilder, rustls::Error> {
    let mut roots = RootCertStore::empty();
    if may_use_tls {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    let provider = ring::default_provider();
    let tls = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Client::builder().tls_backend_preconfigured(tls))
}
