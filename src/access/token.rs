//! JSON Web Tokens: checks the signature first, and only then reads the claims.

use std::{slice, sync::Arc};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::Algorithm;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{
    AuthSettings, Caller,
    claims::{Claims, Expected},
    grant::Grants,
    jwks::Jwks,
    unauthorized,
    verifier::Verifier,
};
use crate::problem::Problem;

/// Twice what common proxies allow in a header.
pub const MAX_TOKEN_BYTES: usize = 16 << 10;

const KEY_SETTINGS: &str = "auth.jwt_secret, auth.jwt_public_key and auth.jwks_url";

pub fn has_jwt_shape(credential: &str) -> bool {
    credential.matches('.').count() == 2
}

enum Keys {
    Fixed(Verifier),
    Fetched(Arc<Jwks>),
}

pub struct Tokens {
    keys: Keys,
    expected: Expected,
    public: Arc<Grants>,
}

impl Tokens {
    /// `None` when no key for tokens is set.
    pub fn new(auth: &AuthSettings, public: Arc<Grants>) -> Result<Option<Self>, String> {
        let keys = match (
            auth.read_jwt_secret()?,
            &auth.jwt_public_key,
            &auth.jwks_url,
        ) {
            (Some(secret), None, None) => Keys::Fixed(Verifier::from_secret(&secret)?),
            (None, Some(file), None) => Keys::Fixed(Verifier::from_pem_file(file)?),
            (None, None, Some(url)) => Keys::Fetched(Jwks::start(url)?),
            (None, None, None) if auth.jwt_issuer.is_none() && auth.jwt_audience.is_none() => {
                return Ok(None);
            }
            (None, None, None) => {
                return Err(format!(
                    "auth.jwt_issuer and auth.jwt_audience need one of {KEY_SETTINGS}"
                ));
            }
            _ => return Err(format!("only one of {KEY_SETTINGS} may be set")),
        };
        let expected = Expected {
            issuer: auth.jwt_issuer.clone(),
            audience: auth.jwt_audience.clone(),
        };
        Ok(Some(Self {
            keys,
            expected,
            public,
        }))
    }

    pub async fn identify(&self, token: &str) -> Result<Caller, Problem> {
        let caller = self.check(token).await;
        caller.map_err(|fault| unauthorized(format!("The token {fault}.")))
    }

    /// A fault completes the sentence "The token ...". It never quotes what is not yet verified.
    async fn check(&self, token: &str) -> Result<Caller, String> {
        let token = Token::parse(token)?;
        match &self.keys {
            Keys::Fixed(key) => token.verify(slice::from_ref(key))?,
            Keys::Fetched(jwks) => jwks.check(|keys| token.verify(keys)).await?,
        }
        let claims: Claims =
            decode(token.claims).map_err(|fault| format!("has malformed claims: {fault}"))?;
        claims.into_caller(token.message, &self.expected, &self.public)
    }
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

/// A token taken apart, and not yet trusted.
struct Token<'a> {
    algorithm: Algorithm,
    key_id: Option<String>,
    /// The header and the claims, as they were signed.
    message: &'a str,
    claims: &'a str,
    signature: &'a str,
}

impl<'a> Token<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        if text.len() > MAX_TOKEN_BYTES {
            let length = text.len();
            return Err(format!(
                "is too large: {length} bytes, and the most is {MAX_TOKEN_BYTES}"
            ));
        }
        let (message, signature) = text.rsplit_once('.').unwrap_or_default();
        let (header, claims) = message.split_once('.').unwrap_or_default();
        let header: Header = decode(header).map_err(|_| "has a malformed header")?;
        if signature.is_empty() || header.alg.eq_ignore_ascii_case("none") {
            return Err("is unsigned".into());
        }
        if header.crit.is_some() {
            return Err("relies on header extensions (crit), which are not supported".into());
        }
        Ok(Self {
            algorithm: (header.alg.parse()).map_err(|_| "names an unknown algorithm")?,
            key_id: header.kid,
            message,
            claims,
            signature,
        })
    }

    fn verify(&self, keys: &[Verifier]) -> Result<(), String> {
        let named = keys.iter().filter(|key| match (&key.id, &self.key_id) {
            (Some(id), Some(wanted)) => id == wanted,
            _ => true,
        });
        let Some(first) = named.clone().next() else {
            return Err("is signed with an unknown key (kid)".into());
        };
        let mut fitting = named
            .filter(|key| key.algorithm == self.algorithm)
            .peekable();
        if fitting.peek().is_none() {
            return Err(format!(
                "names the algorithm {:?}, but the key is for {:?}",
                self.algorithm, first.algorithm
            ));
        }
        if !fitting.any(|key| key.accepts(self.message, self.signature)) {
            return Err("has a signature that does not match the key".into());
        }
        Ok(())
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Result<T, String> {
    let json = URL_SAFE_NO_PAD.decode(part).map_err(|_| "not base64url")?;
    serde_json::from_slice(&json).map_err(|error| error.to_string())
}
