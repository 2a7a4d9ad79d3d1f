//! What a WebSocket client asks for.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Options, Publication, json};
use crate::{
    problem::Problem,
    setting::{Secret, Size},
    target::{Kind, Target},
};

/// An id is kept until its reply, so it is bounded.
const MAX_ID_BYTES: usize = 1024;

/// The client's own number or string, echoed exactly as it was written.
pub type CommandId = Option<Box<RawValue>>;

pub struct Command {
    pub id: CommandId,
    pub action: Action,
}

pub enum Action {
    Subscribe(Target, Options),
    /// Without a target, from everything.
    Unsubscribe(Option<Target>),
    Publish(Publication),
    Auth(Secret),
    Ping,
}

impl Action {
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Subscribe(target, _) | Self::Publish(Publication { target, .. }) => Some(target),
            Self::Unsubscribe(target) => target.as_ref(),
            Self::Auth(_) | Self::Ping => None,
        }
    }
}

/// A command that could not be read, with as much of it as could.
pub struct Refusal {
    pub id: CommandId,
    pub target: Option<Target>,
    pub problem: Problem,
}

impl Command {
    pub fn parse(text: &str, max_payload: Size) -> Result<Self, Refusal> {
        let refuse = |id, target, problem| Refusal {
            id,
            target,
            problem,
        };
        let fields: Fields = json::object(text).map_err(|problem| refuse(None, None, problem))?;
        let target = || fields.target().ok().flatten();
        let id = (fields.id()).map_err(|problem| refuse(None, target(), problem))?;
        match json::check_depth(text, 0).and_then(|()| fields.action(max_payload)) {
            Ok(action) => Ok(Self { id, action }),
            Err(problem) => Err(refuse(id, target(), problem)),
        }
    }
}

/// Every field that a command or a batch item may have, still raw, so that a fault in one is
/// reported by name and with the command's id.
#[derive(Deserialize)]
pub(super) struct Fields<'a> {
    #[serde(borrow)]
    r#type: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "null_is_a_value")]
    channel: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "null_is_a_value")]
    pattern: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "null_is_a_value")]
    shard: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "null_is_a_value")]
    pub data: Option<&'a RawValue>,
    pub encoding: Option<&'a RawValue>,
    token: Option<&'a RawValue>,
    since: Option<&'a RawValue>,
    last: Option<&'a RawValue>,
    throttle_ms: Option<&'a RawValue>,
}

fn null_is_a_value<'de, D: Deserializer<'de>>(field: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(field).map(Some)
}

impl Fields<'_> {
    pub fn target(&self) -> Result<Option<Target>, Problem> {
        // Many serialisers write null for the keys that are not in use.
        let names = [self.channel, self.pattern, self.shard]
            .map(|name| name.filter(|name| name.get() != "null"));
        let mut given =
            (Kind::ALL.into_iter().zip(names)).filter_map(|(kind, name)| Some((kind, name?)));
        match (given.next(), given.next()) {
            (None, _) => Ok(None),
            (Some((kind, name)), None) => {
                Target::new(kind, &json::string(kind.key(), name)?).map(Some)
            }
            (Some((first, _)), Some((second, _))) => Err(Problem::bad_request(format!(
                "Give one target, not both \"{}\" and \"{}\".",
                first.key(),
                second.key()
            ))),
        }
    }

    fn id(&self) -> Result<CommandId, Problem> {
        let Some(id) = self.id else { return Ok(None) };
        match json::first_byte(id.get()) {
            Some(b'"' | b'-' | b'0'..=b'9') if id.get().len() <= MAX_ID_BYTES => {
                Ok(Some(id.to_owned()))
            }
            _ => Err(Problem::bad_request(format!(
                "\"id\" must be a number or a string, of at most {MAX_ID_BYTES} bytes."
            ))),
        }
    }

    fn subscribe(&self) -> Result<Action, Problem> {
        let target = self.target()?.ok_or_else(|| {
            Problem::bad_request("A subscribe needs a \"channel\", a \"pattern\" or a \"shard\".")
        })?;
        let since = self
            .since
            .map(|since| json::string("since", since))
            .transpose()?;
        let [last, throttle_ms] = [self.last, self.throttle_ms].map(|raw| raw.map(RawValue::get));
        let options = Options::parse(since.as_deref(), last, throttle_ms)?;
        Ok(Action::Subscribe(target, options))
    }

    fn action(&self, max_payload: Size) -> Result<Action, Problem> {
        const TYPES: &str = "subscribe, unsubscribe, publish, auth or ping";
        let Some(r#type) = self.r#type else {
            return Err(Problem::bad_request(format!(
                "A command needs a \"type\": {TYPES}."
            )));
        };
        match json::string("type", r#type)?.as_str() {
            "subscribe" => self.subscribe(),
            "unsubscribe" => match (self.target()?, self.channel.or(self.pattern).or(self.shard)) {
                (None, Some(_)) => Err(Problem::bad_request(
                    "The target is null. To unsubscribe from everything, leave it out.",
                )),
                (target, _) => Ok(Action::Unsubscribe(target)),
            },
            "publish" => Publication::from_fields(self, max_payload).map(Action::Publish),
            "auth" => match self.token {
                Some(token) => Ok(Action::Auth(Secret::new(json::string("token", token)?))),
                None => Err(Problem::bad_request("An auth command needs a \"token\".")),
            },
            "ping" => Ok(Action::Ping),
            unknown => Err(Problem::bad_request(format!(
                "Unknown command type \"{unknown:.64}\". Use {TYPES}."
            ))),
        }
    }
}
