//! The JSON that clients send and receive.

mod body;
mod command;
mod json;
mod publication;
mod query;
mod server_frame;

pub use body::Body;
pub use command::{Action, Command, CommandId, Refusal};
pub use publication::{Publication, PublishRequest};
pub use query::Query;
pub use server_frame::{ServerFrame, message_frame};
