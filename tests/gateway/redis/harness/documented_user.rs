//! The ACL user that `docs/redis.md` gives, so that the page itself is what is tested.

use crate::support::*;

pub struct DocumentedUser {
    /// `user:password`, for a URL.
    pub credentials: String,
    /// What its first channel rule allows names to start with.
    pub prefix: String,
    command: String,
}

impl DocumentedUser {
    /// The user of the Redis nodes.
    pub fn read() -> Self {
        Self::named("fanwire")
    }

    /// Reads the page's `ACL SETUSER` line for this user.
    pub fn named(name: &str) -> Self {
        let start = format!("ACL SETUSER {name} ");
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/redis.md");
        let page = std::fs::read_to_string(page).unwrap();
        let line = page.lines().find(|line| line.starts_with(&start));
        let command = line.expect("a line that starts with ACL SETUSER");
        let words: Vec<_> = command.split_whitespace().collect();
        let rule = |sign| words.iter().find_map(|word| word.strip_prefix(sign));
        Self {
            credentials: format!(
                "{}:{}",
                words[2],
                url_encode(rule('>').expect("a password"))
            ),
            prefix: rule('&').unwrap_or("").trim_end_matches('*').into(),
            command: command.into(),
        }
    }

    pub async fn create_on(&self, redis: &RedisServer) {
        redis.run(&self.command).await;
    }
}
