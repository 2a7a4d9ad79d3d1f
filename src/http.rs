//! The routes.

mod admin;
mod assets;
mod body;
mod connection;
mod error;
mod guard;
mod health;
mod history;
mod metrics;
mod publish;
mod reader;
mod session;
mod spec;
mod subscribe;

use std::sync::Arc;

use axum::{
    Router, middleware,
    response::Redirect,
    routing::{delete, get, post},
};

use crate::gateway::Gateway;
pub use connection::{Timeouts, serve_connection};

type Shared = axum::extract::State<Arc<Gateway>>;

pub fn router(gateway: Arc<Gateway>) -> Router {
    let channel = post(publish::to_channel).get(history::newest);
    let file = get(assets::serve);
    // Relative, so that it works under a proxy's path prefix.
    let to_dashboard = get(async || Redirect::temporary("admin/"));
    Router::new()
        // A wildcard does not match nothing, and an empty name deserves better than a 404.
        .route("/v1/channels/", channel.clone())
        .route("/v1/channels/{*name}", channel)
        .route("/v1/shards/", post(publish::to_shard))
        .route("/v1/shards/{*name}", post(publish::to_shard))
        .route("/v1/publish", post(publish::json))
        .route("/v1/subscribe", get(subscribe::websocket))
        .route("/v1/events", get(subscribe::events))
        .route("/v1/admin/stats", get(admin::stats))
        .route("/v1/admin/targets", get(admin::targets))
        .route("/v1/admin/clients", get(admin::clients))
        .route("/v1/admin/clients/{id}", delete(admin::disconnect))
        .route(
            "/v1/admin/config",
            get(admin::config).patch(admin::change_config),
        )
        .route("/metrics", get(metrics::metrics))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/", to_dashboard.clone())
        .route("/admin", to_dashboard)
        .route("/admin/", file.clone())
        .route("/admin/{*file}", file.clone())
        .route("/fanwire.js", file)
        .route("/openapi.yaml", get(spec::yaml))
        .route("/docs", get(async || Redirect::to("docs/")))
        .route("/docs/", get(spec::explorer))
        .route("/docs/{*file}", get(spec::explorer))
        .fallback(error::not_found)
        .method_not_allowed_fallback(error::method_not_allowed)
        .layer(middleware::from_fn_with_state(
            gateway.clone(),
            guard::check_site,
        ))
        .with_state(gateway)
}
