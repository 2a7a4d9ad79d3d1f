//! What our outgoing HTTP requests share.

use std::{error::Error, iter};

use reqwest::{Client, ClientBuilder, Response};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, crypto::ring};
use url::Url;

use crate::host;

/// With `may_use_tls` it trusts the system's roots. Without, it is spared reading them.
pub fn builder(may_use_tls: bool) -> Result<ClientBuilder, rustls::Error> {
    let mut roots = RootCertStore::empty();
    if may_use_tls {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
    let provider = ring::default_provider();
    let tls = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Client::builder().tls_backend_preconfigured(tls))
}

/// A proxy that the environment names would take a loopback address for its own.
pub fn direct_if_local(builder: ClientBuilder, url: &Url) -> ClientBuilder {
    if host::is_local(url) {
        builder.no_proxy()
    } else {
        builder
    }
}

/// `None` if the body is over `max_bytes`.
pub async fn read_body(
    mut response: Response,
    max_bytes: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// An error and then its causes. The outermost alone says only that a request failed.
pub fn causes(error: &(dyn Error + 'static)) -> impl Iterator<Item = String> {
    iter::successors(Some(error), |&error| error.source()).map(ToString::to_string)
}
