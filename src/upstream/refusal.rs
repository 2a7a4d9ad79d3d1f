//! What Redis's error replies mean.

use crate::{
    problem::{Code, Problem},
    target::{Kind, Target},
};

fn code(error: &str) -> &str {
    error.split(' ').next().unwrap_or_default()
}

/// The command did nothing because the cluster is changing or down. Another try may succeed.
pub fn is_redirect(error: &str) -> bool {
    matches!(code(error), "MOVED" | "ASK" | "TRYAGAIN" | "CLUSTERDOWN")
}

/// The refusal says nothing against the command itself.
pub fn is_passing(error: &str) -> bool {
    is_redirect(error) || matches!(code(error), "LOADING" | "BUSY" | "MASTERDOWN")
}

/// An error without the arguments that Redis echoes, which may be a password or a payload.
pub fn without_arguments(error: &str) -> &str {
    let error = error.split(", with args").next().unwrap_or_default();
    error.trim_end_matches('.')
}

/// Tells a caller that Redis refused to `act` ("subscribe" or "publish") on `target`.
pub fn problem(act: &str, target: &Target, error: &str) -> Problem {
    let advice = match target.kind {
        Kind::Shard if error.starts_with("ERR unknown command") => {
            " Shard channels need Redis 7 or newer."
        }
        Kind::Pattern if code(error) == "NOPERM" => {
            " A pattern must equal one of the ACL user's channel rules, unless it has &*."
        }
        _ => "",
    };
    let error = without_arguments(error);
    let message = format!("Redis refused to {act} to {target}: {error}.{advice}");
    Problem::new(Code::UpstreamRefused, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_server_is_named_as_the_cause_and_its_echo_left_out() {
        let error = "ERR unknown command `SPUBLISH`, with args beginning with: `a`, `private`, ";
        let message = problem("publish", &Target::new(Kind::Shard, "a").unwrap(), error).message;
        assert!(message.contains("Redis 7"), "{message}");
        assert!(!message.contains("private"), "{message}");
    }
}
