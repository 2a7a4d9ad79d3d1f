//! The three publish routes.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, Uri, header},
};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Shared, body, spec};
use crate::{
    access::Caller,
    gateway::Gateway,
    limit::Route,
    problem::Problem,
    protocol::{Publication, PublishRequest},
    target::{Kind, Target},
};

#[derive(Serialize, ToSchema)]
pub struct Published {
    /// Subscriptions on this gateway. With Redis, Redis's own count of its connections instead.
    receivers: u64,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum ItemResult {
    Published(Published),
    Failed(Problem),
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum PublishAnswer {
    One(Published),
    Batch { results: Vec<ItemResult> },
}

/// Publish to a channel
///
/// The body is the payload. With a JSON content type it must parse.
#[utoipa::path(
    post, path = "/v1/channels/{name}", tag = "publish", operation_id = "publishToChannel",
    params(spec::NameInPath),
    request_body(content(
        (String = "text/plain", example = "hello"),
        (serde_json::Value = "application/json", example = json!({"stock": 3})),
        (spec::Binary = "application/octet-stream"),
    )),
    responses((status = 200, description = "Published", body = Published)),
)]
pub async fn to_channel(
    State(gateway): Shared,
    caller: Caller,
    request: Request,
) -> Result<Json<Published>, Problem> {
    publish_body(gateway, &caller, Kind::Channel, request).await
}

/// Publish to a shard channel
///
/// Shard channels are a namespace of their own, which patterns never see.
#[utoipa::path(
    post, path = "/v1/shards/{name}", tag = "publish", operation_id = "publishToShard",
    params(spec::NameInPath),
    request_body(content(
        (String = "text/plain", example = "hello"),
        (serde_json::Value = "application/json", example = json!({"stock": 3})),
        (spec::Binary = "application/octet-stream"),
    )),
    responses((status = 200, description = "Published", body = Published)),
)]
pub async fn to_shard(
    State(gateway): Shared,
    caller: Caller,
    request: Request,
) -> Result<Json<Published>, Problem> {
    publish_body(gateway, &caller, Kind::Shard, request).await
}

/// Publish one message or a batch
///
/// A batch is checked whole first: one bad item refuses all of it, naming its `index`.
/// Items for one channel are published in order.
#[utoipa::path(
    post, path = "/v1/publish", tag = "publish", operation_id = "publish",
    request_body(
        content = spec::Messages,
        example = json!([{"channel": "news", "data": "hello"}, {"shard": "cart.7", "data": {"items": 2}}]),
    ),
    responses((status = 200, description = "The result, or one for each item", body = PublishAnswer)),
)]
pub async fn json(
    State(gateway): Shared,
    caller: Caller,
    request: Request,
) -> Result<Json<PublishAnswer>, Problem> {
    caller.may_publish_anything()?;
    let permit = gateway.admit(Route::Batch, &caller).await?;
    let limits = &gateway.limits;
    let (size, time) = (limits.max_batch_size, limits.request_timeout);
    let body = body::read(request.into_body(), size, "limits.max_batch_size", time).await?;
    let request = PublishRequest::parse(&body, limits.max_payload, limits.max_batch_items.get())?;
    drop(body);
    Ok(Json(match request {
        PublishRequest::One(publication) => {
            caller.may_publish(&publication.target)?;
            let receivers = gateway.publish(publication, permit).await.await?;
            PublishAnswer::One(Published { receivers })
        }
        PublishRequest::Batch(batch) => {
            for (index, publication) in batch.iter().enumerate() {
                (caller.may_publish(&publication.target))
                    .map_err(|problem| problem.at_index(index))?;
            }
            let outcomes = gateway.publish_batch(batch, permit).await?.into_iter();
            let results = outcomes.map(|outcome| match outcome {
                Ok(receivers) => ItemResult::Published(Published { receivers }),
                Err(problem) => ItemResult::Failed(problem),
            });
            PublishAnswer::Batch {
                results: results.collect(),
            }
        }
    }))
}

async fn publish_body(
    gateway: Arc<Gateway>,
    caller: &Caller,
    kind: Kind,
    request: Request,
) -> Result<Json<Published>, Problem> {
    let target = target_in_path(kind, request.uri())?;
    caller.may_publish(&target)?;
    // Before the body is read, so that waiting requests hold none in memory.
    let permit = gateway.admit(Route::Publish, caller).await?;
    let is_json = declares_json(request.headers());
    let (size, time) = (gateway.limits.max_payload, gateway.limits.request_timeout);
    let body = body::read(request.into_body(), size, "limits.max_payload", time).await?;
    let publication = if is_json {
        Publication::json(target, &body)?
    } else {
        Publication::raw(target, body)
    };
    let receivers = gateway.publish(publication, permit).await.await?;
    Ok(Json(Published { receivers }))
}

/// The name is all that follows `/v1/channels/` or `/v1/shards/`, slashes included.
pub fn target_in_path(kind: Kind, uri: &Uri) -> Result<Target, Problem> {
    let encoded = uri.path().splitn(4, '/').nth(3).unwrap_or_default();
    let name = percent_decode_str(encoded).decode_utf8().map_err(|_| {
        Problem::bad_request("The name is not UTF-8 once its percent escapes are decoded.")
    })?;
    Target::new(kind, &name)
}

fn declares_json(headers: &HeaderMap) -> bool {
    let declared = headers
        .get(header::CONTENT_TYPE)
        .map(|value| value.as_bytes());
    let essence = declared.and_then(|value| value.split(|&byte| byte == b';').next());
    let essence = essence.unwrap_or_default().trim_ascii();
    essence
        .last_chunk::<5>()
        .is_some_and(|end| end.eq_ignore_ascii_case(b"/json") || end.eq_ignore_ascii_case(b"+json"))
}
