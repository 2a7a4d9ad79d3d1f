//! The OpenAPI description, and the explorer that shows it.

use std::sync::LazyLock;

use axum::{http::header, response::IntoResponse};
use utoipa::{
    IntoParams, Modify, OpenApi, ToSchema,
    openapi::{self, Content, Ref, ResponseBuilder},
};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::{admin, health, publish, websocket};
use crate::problem::Problem;

#[derive(OpenApi)]
#[openapi(
    info(title = "Fanwire"),
    paths(
        publish::to_channel,
        publish::to_shard,
        publish::json,
        websocket::subscribe,
        admin::stats,
        health::alive,
        health::ready,
    ),
    components(schemas(Problem)),
    modifiers(&Failures),
)]
struct Spec;

/// Every operation fails in the same shape.
struct Failures;

impl Modify for Failures {
    fn modify(&self, spec: &mut openapi::OpenApi) {
        let failure = ResponseBuilder::new()
            .description("A failure. `code` says which, and `message` names the cause")
            .content(
                "application/json",
                Content::new(Some(Ref::from_schema_name("Problem"))),
            )
            .build();
        for path in spec.paths.paths.values_mut() {
            let operations = [
                &mut path.get,
                &mut path.post,
                &mut path.patch,
                &mut path.delete,
            ];
            for operation in operations.into_iter().flatten() {
                (operation.responses.responses).insert("default".into(), failure.clone().into());
            }
        }
    }
}

static YAML: LazyLock<String> = LazyLock::new(|| {
    Spec::openapi()
        .to_yaml()
        .expect("the spec has only string keys")
});

pub async fn yaml() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/yaml")], YAML.as_str())
}

pub fn explorer() -> SwaggerUi {
    // The validator is a service on another host.
    SwaggerUi::new("/docs").config(Config::new(["../openapi.yaml"]).validator_url("none"))
}

pub use shapes::*;

/// Shapes that are parsed by hand, to keep payloads verbatim, and declared here for the spec.
#[expect(dead_code, reason = "these are described, never built")]
mod shapes {
    use super::*;

    #[derive(IntoParams)]
    #[into_params(parameter_in = Path)]
    pub struct NameInPath {
        /// 1 to 512 bytes of UTF-8 without control characters. It may hold slashes.
        #[param(example = "news", min_length = 1, max_length = 512)]
        name: String,
    }

    #[derive(IntoParams)]
    #[into_params(parameter_in = Query)]
    pub struct SubscribeQuery {
        /// Channels to subscribe to at once.
        channel: Option<Vec<String>>,
        /// Patterns, with Redis's glob rules.
        pattern: Option<Vec<String>>,
        /// Shard channels.
        shard: Option<Vec<String>>,
    }

    #[derive(ToSchema)]
    #[schema(value_type = String, format = Binary)]
    pub struct Binary(Vec<u8>);

    /// A message for exactly one of `channel` and `shard`.
    #[derive(ToSchema)]
    pub struct Message {
        channel: Option<String>,
        shard: Option<String>,
        /// A string is the payload's text. Any other value is published as its JSON, verbatim.
        data: serde_json::Value,
        /// `base64` if `data` is a string to decode.
        #[schema(pattern = "^base64$")]
        encoding: Option<String>,
    }

    #[derive(ToSchema)]
    #[serde(untagged)]
    pub enum Messages {
        One(Message),
        Batch(Vec<Message>),
    }
}

#[cfg(test)]
mod tests {
    use axum::{body::Body, http::Request};
    use tower::ServiceExt;

    use super::*;
    use crate::{Settings, gateway::Gateway};

    #[test]
    fn the_file_is_what_the_code_describes() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.yaml");
        if std::env::var_os("UPDATE_OPENAPI").is_some() {
            std::fs::write(path, &*YAML).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == *YAML,
            "openapi.yaml is out of date: run UPDATE_OPENAPI=1 cargo test --lib"
        );
    }

    #[tokio::test]
    async fn a_described_path_takes_exactly_the_described_methods() {
        let router = crate::http::router(Gateway::new(&Settings::from_toml("").unwrap()));
        let spec = serde_json::to_value(Spec::openapi()).unwrap();
        for (path, operations) in spec["paths"].as_object().unwrap() {
            for method in ["get", "post", "put", "patch", "delete"] {
                let request = Request::builder()
                    .method(method.to_uppercase().as_str())
                    .uri(path.replace(['{', '}'], ""))
                    .header("host", "localhost");
                let answer = router.clone().oneshot(request.body(Body::empty()).unwrap());
                let answer = answer.await.unwrap();
                let described = operations.get(method).is_some();
                assert_eq!(answer.status() != 405, described, "{method} {path}");
            }
        }
    }
}
