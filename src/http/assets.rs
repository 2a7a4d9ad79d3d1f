//! The dashboard and the browser client, which are built into the binary.

use axum::{
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rust_embed::Embed;
use tower_http::set_header::SetResponseHeaderLayer;

use super::error;

/// The dashboard shows users' text, so it may run and load nothing but its own files.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Embed)]
#[folder = "static"]
struct Files;

pub fn policy() -> SetResponseHeaderLayer<HeaderValue> {
    SetResponseHeaderLayer::overriding(
        header::CONTENT_SECURITY_POLICY,
        HeaderValue::from_static(POLICY),
    )
}

pub async fn serve(uri: Uri, request_headers: HeaderMap) -> Response {
    let path = match uri.path() {
        "/admin/" => "admin/index.html",
        path => path.trim_start_matches('/'),
    };
    let Some(file) = Files::get(path) else {
        return error::not_found(uri).await.into_response();
    };
    let tag = format!(
        "\"{}\"",
        BASE64_URL_SAFE_NO_PAD.encode(file.metadata.sha256_hash())
    );
    let headers = [
        (header::CONTENT_TYPE, file.metadata.mimetype()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Checked on each use, so that an upgrade shows at once.
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &tag),
    ];
    if request_headers
        .get(header::IF_NONE_MATCH)
        .is_some_and(|cached| *cached == tag)
    {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, file.data).into_response()
}
