//! Reading a channel's history.

use std::{convert::Infallible, iter};

use axum::{
    body::Body,
    extract::State,
    http::{Uri, header},
    response::IntoResponse,
};
use bytes::Bytes;
use futures_util::stream;

use super::{Shared, publish::target_in_path, spec};
use crate::{
    access::Caller,
    limit::Route,
    problem::Problem,
    protocol::{Options, Query},
    target::Kind,
};

/// A channel's newest messages
///
/// From this gateway's memory. No message means that the value is unknown, and 404 that no
/// `[[history]]` rule records the channel.
#[utoipa::path(
    get, path = "/v1/channels/{name}", tag = "subscribe", operation_id = "history",
    params(
        spec::NameInPath,
        ("last" = Option<u64>, Query, maximum = 10000, description = "How many. The default is 1"),
    ),
    responses((status = 200, description = "Message frames, oldest first", body = spec::Recorded)),
)]
pub async fn newest(
    State(gateway): Shared,
    caller: Caller,
    uri: Uri,
) -> Result<impl IntoResponse, Problem> {
    let target = target_in_path(Kind::Channel, &uri)?;
    let count = Query::parse(uri.query())?
        .number("last", Options::MAX_LAST)?
        .unwrap_or(1);
    caller.may_subscribe(&target)?;
    let permit = gateway.admit(Route::History, &caller).await?;
    let messages = gateway.newest(&target, count as usize)?;

    // Streamed from the history's own buffers, so that a large answer is never copied whole.
    let mut pieces = vec![Bytes::from(r#"{"messages":["#)];
    for message in messages {
        pieces.extend((pieces.len() > 1).then(|| ",".into()));
        pieces.extend(message);
    }
    // The permit lasts until the last piece is taken, since the answer keeps those buffers alive.
    let end = iter::once_with(|| {
        permit.succeed();
        Bytes::from("]}")
    });
    let body = Body::from_stream(stream::iter(
        pieces.into_iter().chain(end).map(Ok::<_, Infallible>),
    ));
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, body))
}
