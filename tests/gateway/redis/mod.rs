//! What is particular to Redis. Behaviour shared with the embedded broker is tested with it.

mod harness;

mod bad_input;
mod interop;
mod pool;
mod publishing;
mod races;
mod recovery;
mod timeouts;
