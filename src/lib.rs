//! An HTTP and WebSocket gateway to pub/sub.

pub mod glob;
pub mod journal;
pub mod problem;
pub mod setting;
pub mod target;
