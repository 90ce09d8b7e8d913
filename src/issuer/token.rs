//! Verifying a JWT access token.

use std::sync::Arc;

use jsonwebtoken::{AlgorithmFamily, Validation, decode, decode_header, errors::ErrorKind};
use serde::Deserialize;
use serde_json::Value;

use super::keys::Keys;

#[derive(Deserialize)]
pub struct Claims {
    pub sub: String,
    #[serde(default)]
    scope: Value,
    /// The name that some issuers have for `scope`.
    #[serde(default)]
    scp: Value,
    /// The key that the sender must prove to hold, as with DPoP.
    cnf: Option<Value>,
}

impl Claims {
    /// Each of the two claims is text with spaces between the scopes, or a list.
    pub fn scopes(&self) -> Vec<&str> {
        let items = [&self.scope, &self.scp]
            .into_iter()
            .flat_map(|claim| claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice));
        items.filter_map(Value::as_str).flat_map(str::split_whitespace).collect()
    }
}

pub enum Rejection {
    /// The cause goes into a header, so it quotes nothing from the token.
    Invalid(&'static str),
    /// The token may be valid, with a key that cannot be fetched.
    IssuerUnavailable,
}

pub async fn verify(token: &str, keys: &Arc<Keys>, urls: &[String]) -> Result<Claims, Rejection> {
    let header = decode_header(token).ok().filter(|it| it.alg.family() != AlgorithmFamily::Hmac);
    let header = header.ok_or(Rejection::Invalid(
        "The token is not a JWT that is signed with RSA, ES256, ES384 or EdDSA",
    ))?;
    let mut validation = Validation::new(header.alg);
    validation.set_required_spec_claims(&["exp", "iss", "aud"]);
    validation.set_issuer(&[&keys.issuer]);
    // Clients that parse the URL add a slash to an empty path.
    validation.aud = Some(urls.iter().flat_map(|url| [url.clone(), format!("{url}/")]).collect());
    validation.validate_nbf = true;
    // The leeway is for an issuer whose clock is ahead. It must not lengthen a token's life.
    validation.reject_tokens_expiring_in_less_than = validation.leeway;

    let verified = keys.find_map(&header, |key| match decode::<Claims>(token, key, &validation) {
        Err(error) if *error.kind() == ErrorKind::InvalidSignature => None,
        verified => Some(verified),
    });
    let claims = verified.await?.map_err(|error| Rejection::Invalid(cause(error.kind())))?.claims;
    match claims.cnf {
        Some(_) => Err(Rejection::Invalid("The token is bound to a key, so it is no bearer token")),
        None => Ok(claims),
    }
}

fn cause(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::ExpiredSignature => "The token has expired",
        ErrorKind::ImmatureSignature => "The token is not valid yet",
        ErrorKind::InvalidIssuer => "The token is from another issuer",
        ErrorKind::InvalidAudience => "The token is for another audience than this resource",
        _ => "The token is malformed, or lacks one of the claims iss, sub, aud and exp",
    }
}
