//! What supervisors and load balancers ask.

use axum::{Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;

use super::Shared;
use crate::problem::Problem;

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: &'static str,
}

/// Is the process serving?
#[utoipa::path(
    get, path = "/healthz", tag = "health",
    responses((status = 200, description = "It is", body = Health)),
)]
pub async fn alive() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Should traffic be sent here?
///
/// 503, with the reason, while the gateway drains.
#[utoipa::path(
    get, path = "/readyz", tag = "health",
    responses((status = 200, description = "It should", body = Health)),
)]
pub async fn ready(State(gateway): Shared) -> Result<Json<Health>, Problem> {
    gateway.readiness()?;
    Ok(Json(Health { status: "ready" }))
}
