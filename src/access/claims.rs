//! What a token says: read from one whose signature held, or written into a new one.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use jsonwebtoken::{EncodingKey, Header};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    caller::{Caller, Credential, Rights},
    grant::Grants,
    secret,
    token::MAX_TOKEN_BYTES,
    verifier::MIN_SECRET_BYTES,
};
use crate::setting::Secret;

/// How far the issuer's clock may be from ours, in seconds.
const LEEWAY: f64 = 3.0;

/// As seconds this is the year 33658, and as milliseconds 2001. A token from `Date.now()` would
/// otherwise never expire.
const SURELY_MILLISECONDS: f64 = 1e12;

/// Keeps a deadline within what every platform's clock can hold.
const LONGEST_CONNECTION: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// Keyed at random, so that nobody can choose a name that has another user's id.
static USER_IDS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// What the settings require of every token.
pub struct Expected {
    pub issuer: Option<String>,
    pub audience: Option<String>,
}

/// Loosely typed, so that a fault can be put in the claim's own name. An absent claim is null.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    #[serde(skip_serializing_if = "Value::is_null")]
    sub: Value,
    exp: Value,
    #[serde(skip_serializing)]
    nbf: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    iss: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    aud: Value,
    fanwire: Value,
}

impl Claims {
    /// `signed` is the text that the signature covers. A fault completes the sentence
    /// "The token ...".
    pub fn into_caller(
        self,
        signed: &str,
        expected: &Expected,
        public: &Arc<Grants>,
    ) -> Result<Caller, String> {
        let (expires_at, time_left) = self.lifetime()?;
        if (expected.issuer.as_ref()).is_some_and(|issuer| self.iss != *issuer) {
            return Err("is not from the issuer that auth.jwt_issuer requires (iss)".into());
        }
        if (expected.audience.as_ref()).is_some_and(|audience| !self.is_for(audience)) {
            return Err("is not for the audience that auth.jwt_audience requires (aud)".into());
        }
        let user = self.user()?;
        let credential = Credential::Token {
            user_id: USER_IDS.hash_one(user.as_deref().ok_or(signed)),
            user,
            expires_at,
            deadline: Instant::now() + time_left.min(LONGEST_CONNECTION),
        };
        let rights = Rights {
            subscribe: self.grants("subscribe")?,
            publish: self.grants("publish")?,
            ..Rights::default()
        };
        Ok(Caller::new(credential, rights, public))
    }

    /// `exp`, and how much longer the token is accepted.
    fn lifetime(&self) -> Result<(u64, Duration), String> {
        let now = since_1970().as_secs_f64();
        let exp = seconds("exp", &self.exp)?.ok_or("has no exp claim, and must expire")?;
        let Ok(time_left) = Duration::try_from_secs_f64(exp + LEEWAY - now) else {
            return Err(format!("expired {:.0} s ago", now - exp));
        };
        match seconds("nbf", &self.nbf)? {
            Some(nbf) if nbf > now + LEEWAY => {
                Err(format!("is not valid for another {:.0} s (nbf)", nbf - now))
            }
            _ => Ok((exp as u64, time_left)),
        }
    }

    fn is_for(&self, audience: &str) -> bool {
        match &self.aud {
            Value::Array(several) => several.iter().any(|one| one == audience),
            one => one == audience,
        }
    }

    fn user(&self) -> Result<Option<Box<str>>, String> {
        match &self.sub {
            Value::Null => Ok(None),
            Value::String(user) => Ok(Some(user.as_str().into())),
            // Backends often put a row's id here as it is.
            Value::Number(id) if !id.is_f64() => Ok(Some(id.to_string().into())),
            _ => Err("has a sub claim that is not text".into()),
        }
    }

    fn grants(&self, action: &str) -> Result<Grants, String> {
        if !(self.fanwire.is_object() || self.fanwire.is_null()) {
            return Err("has a fanwire claim that is not an object".into());
        }
        let claim = format!("fanwire.{action}");
        let texts = Option::<Vec<String>>::deserialize(&self.fanwire[action])
            .map_err(|_| format!("has a {claim} claim that is not a list of strings"))?;
        Grants::parse(&claim, &texts.unwrap_or_default())
            .map_err(|fault| format!("has a fault in {fault}"))
    }
}

fn seconds(claim: &str, value: &Value) -> Result<Option<f64>, String> {
    match value.as_f64() {
        None if value.is_null() => Ok(None),
        None => Err(format!("has an {claim} claim that is not a number")),
        Some(SURELY_MILLISECONDS..) => Err(format!(
            "has an {claim} claim that looks like milliseconds: it must be seconds since 1970"
        )),
        seconds => Ok(seconds),
    }
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Makes an HS256 token that lasts for `ttl`.
pub fn mint(
    secret: &Secret,
    user: Option<&str>,
    subscribe: &[String],
    publish: &[String],
    ttl: Duration,
    issuer: Option<&str>,
    audience: Option<&str>,
) -> Result<String, String> {
    secret::check_length("auth.jwt_secret", secret.expose(), MIN_SECRET_BYTES)?;
    Grants::parse("subscribe", subscribe)?;
    Grants::parse("publish", publish)?;
    let claims = Claims {
        sub: user.into(),
        exp: since_1970().saturating_add(ttl).as_secs().into(),
        nbf: Value::Null,
        iss: issuer.into(),
        aud: audience.into(),
        fanwire: serde_json::json!({"subscribe": subscribe, "publish": publish}),
    };
    let token = EncodingKey::from_secret(secret.expose().as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::default(), &claims, &key))
        .map_err(|error| format!("cannot sign the token: {error}"))?;
    if token.len() > MAX_TOKEN_BYTES {
        return Err(format!(
            "the token would be over {MAX_TOKEN_BYTES} bytes: grant prefixes in place of names"
        ));
    }
    Ok(token)
}
