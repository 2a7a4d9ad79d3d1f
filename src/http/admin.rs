//! What operators ask.

use axum::{Json, extract::State};

use super::Shared;
use crate::gateway::Stats;

/// A snapshot of the gateway
#[utoipa::path(
    get, path = "/v1/admin/stats", tag = "admin",
    responses((status = 200, description = "The figures", body = Stats)),
)]
pub async fn stats(State(gateway): Shared) -> Json<Stats> {
    Json(gateway.stats())
}
