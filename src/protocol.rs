//! The JSON that clients send and receive.

mod body;
mod command;
mod json;
mod message;
mod options;
mod publication;
mod query;
mod server_frame;

pub use body::Body;
pub use command::{Action, Command, CommandId, Refusal};
pub use json::parse_object;
pub use message::{Cursor, Message};
pub use options::Options;
pub use publication::{Publication, PublishRequest};
pub use query::Query;
pub use server_frame::{GapReason, ServerFrame};
