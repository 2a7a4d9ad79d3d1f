//! The routes.

mod admin;
mod body;
mod connection;
mod error;
mod health;
mod publish;
mod spec;
mod websocket;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};

use crate::gateway::Gateway;
pub use connection::serve_connection;

type Shared = axum::extract::State<Arc<Gateway>>;

pub fn router(gateway: Arc<Gateway>) -> Router {
    Router::new()
        // A wildcard does not match nothing, and an empty name deserves better than a 404.
        .route("/v1/channels/", post(publish::to_channel))
        .route("/v1/channels/{*name}", post(publish::to_channel))
        .route("/v1/shards/", post(publish::to_shard))
        .route("/v1/shards/{*name}", post(publish::to_shard))
        .route("/v1/publish", post(publish::json))
        .route("/v1/subscribe", get(websocket::subscribe))
        .route("/v1/admin/stats", get(admin::stats))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/openapi.yaml", get(spec::yaml))
        .merge(spec::explorer())
        .fallback(error::not_found)
        .method_not_allowed_fallback(error::method_not_allowed)
        .with_state(gateway)
}
