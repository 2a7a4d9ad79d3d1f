//! The OpenAPI description, and the explorer that shows it.

use std::sync::LazyLock;

use axum::{http::header, response::IntoResponse};
use utoipa::{
    IntoParams, Modify, OpenApi, PartialSchema, ToSchema,
    openapi::{
        self, Content, ObjectBuilder, Ref, RefOr, Required, ResponseBuilder, Schema, Type,
        security::{HttpAuthScheme, HttpBuilder, SecurityScheme},
    },
};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::{admin, health, history, metrics, publish, subscribe};
use crate::{problem::Problem, target::MAX_NAME_BYTES};

#[derive(OpenApi)]
#[openapi(
    info(title = "Fanwire"),
    paths(
        publish::to_channel,
        publish::to_shard,
        publish::json,
        subscribe::websocket,
        subscribe::events,
        history::newest,
        admin::stats,
        admin::targets,
        admin::clients,
        admin::disconnect,
        admin::config,
        admin::change_config,
        metrics::metrics,
        health::alive,
        health::ready,
    ),
    components(schemas(Problem, Name)),
    // An open gateway, and public channels, need no credential.
    security(("bearer" = []), ()),
    modifiers(&Failures, &EmptyPayloads, &Credentials),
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

/// Where the body is the payload, a request without one publishes an empty message.
struct EmptyPayloads;

impl Modify for EmptyPayloads {
    fn modify(&self, spec: &mut openapi::OpenApi) {
        let bodies = (spec.paths.paths.iter_mut())
            .filter(|(path, _)| path.ends_with("/{name}"))
            .filter_map(|(_, item)| item.post.as_mut()?.request_body.as_mut());
        for body in bodies {
            if let RefOr::T(body) = body {
                body.required = Some(Required::False);
            }
        }
    }
}

struct Credentials;

impl Modify for Credentials {
    fn modify(&self, spec: &mut openapi::OpenApi) {
        let bearer = HttpBuilder::new()
            .scheme(HttpAuthScheme::Bearer)
            .description(Some("An API key or a JWT"));
        (spec.components.get_or_insert_default())
            .add_security_scheme("bearer", SecurityScheme::Http(bearer.build()));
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
        #[param(inline, example = "news")]
        name: Name,
    }

    pub struct Name;

    impl ToSchema for Name {}

    impl PartialSchema for Name {
        fn schema() -> RefOr<Schema> {
            ObjectBuilder::new()
                .schema_type(Type::String)
                .description(Some("1 to 512 bytes of UTF-8 without control characters."))
                .min_length(Some(1))
                .max_length(Some(MAX_NAME_BYTES))
                .pattern(Some(r"^[^\x00-\x1f\x7f-\x9f]+$"))
                .into()
        }
    }

    #[derive(IntoParams)]
    #[into_params(parameter_in = Query)]
    pub struct SubscribeQuery {
        /// Channels to subscribe to at once.
        channel: Option<Vec<Name>>,
        /// Patterns, with Redis's glob rules.
        pattern: Option<Vec<Name>>,
        /// Shard channels.
        shard: Option<Vec<Name>>,
        /// An API key or a JWT, for clients that cannot set a header.
        token: Option<String>,
        /// Replay what came after this cursor. Needs exactly one target.
        since: Option<String>,
        /// First send this many of each channel's newest recorded messages.
        #[param(maximum = 10_000)]
        last: Option<u64>,
        /// Send at most one message for each channel in this many milliseconds.
        #[param(maximum = 3_600_000)]
        throttle_ms: Option<u64>,
    }

    #[derive(ToSchema)]
    pub struct Recorded {
        messages: Vec<MessageFrame>,
    }

    #[derive(ToSchema)]
    pub struct MessageFrame {
        #[schema(pattern = "^message$")]
        r#type: String,
        channel: String,
        /// Pass it as `since` to resume after this message.
        cursor: String,
        /// A JSON object or array as published, or else a string.
        data: serde_json::Value,
        /// `base64` if the payload is not UTF-8.
        encoding: Option<String>,
    }

    #[derive(ToSchema)]
    #[schema(value_type = String, format = Binary)]
    pub struct Binary(Vec<u8>);

    /// A message for exactly one of `channel` and `shard`.
    #[derive(ToSchema)]
    pub struct Message {
        #[serde(flatten)]
        #[schema(inline)]
        target: Destination,
        /// A string is the payload's text. Any other value is published as its JSON, verbatim.
        data: serde_json::Value,
        /// `base64` if `data` is a string to decode.
        #[schema(pattern = "^base64$")]
        encoding: Option<String>,
    }

    #[derive(ToSchema)]
    #[serde(untagged)]
    pub enum Destination {
        Channel { channel: Name },
        Shard { shard: Name },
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
        let router = crate::http::router(Gateway::new(&Settings::from_toml("").unwrap()).unwrap());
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
