//! Buyers' own tokens.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, DecodingKeyKind, EncodingKey, Header, Validation, errors::ErrorKind, jwk::Jwk,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::identity::MAX_BUYER_BYTES;
use crate::{
    config::{Algorithm, Jwt},
    domain::Buyer,
};

/// How far the issuer's clock may be ahead of ours, for `nbf`.
const SKEW_SECONDS: u64 = 30;
const MIN_RSA_BYTES: usize = 2048 / 8;

pub struct Verifier {
    /// Each key, with its id if it came from a JWKS.
    keys: Vec<(Option<String>, DecodingKey)>,
    validation: Validation,
}

#[derive(Deserialize)]
struct Claims {
    #[serde(default)]
    sub: Value,
}

impl Verifier {
    pub fn new(jwt: &Jwt) -> Result<Self> {
        let (algorithm, family) = algorithm(jwt);
        let keys = match &jwt.secret {
            Some(secret) => vec![(None, DecodingKey::from_secret(secret.expose().as_bytes())?)],
            None => parse_keys(jwt.public_keys.trim(), algorithm, family)?,
        };
        let mut validation = Validation::new(algorithm);
        validation.validate_nbf = true;
        // The second cancels the first for `exp`, which gets no leeway.
        validation.leeway = SKEW_SECONDS;
        validation.reject_tokens_expiring_in_less_than = SKEW_SECONDS;
        // A claim that is not required is checked only if the token cares to have it.
        if let Some(issuer) = &jwt.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        if let Some(audience) = &jwt.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        Ok(Self { keys, validation })
    }

    /// The token's buyer, or why it is refused.
    pub fn subject(&self, token: &[u8]) -> Result<Buyer, &'static str> {
        let wanted = (self.keys.len() > 1).then(|| jsonwebtoken::decode_header(token).ok()?.kid).flatten();
        for (_, key) in self.keys.iter().filter(|(id, _)| wanted.is_none() || id.is_none() || *id == wanted) {
            match jsonwebtoken::decode::<Claims>(token, key, &self.validation) {
                Ok(token) => {
                    return buyer(token.claims.sub)
                        .ok_or("the token's `sub` must be an integer or 1 to 128 bytes of text");
                }
                Err(error) if *error.kind() == ErrorKind::InvalidSignature => {}
                Err(error) => return Err(explain(error.kind())),
            }
        }
        Err("the token's signature matches no key")
    }
}

fn buyer(subject: Value) -> Option<Buyer> {
    match subject {
        Value::String(text) if (1..=MAX_BUYER_BYTES).contains(&text.len()) => Some(text.into()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string().into()),
        _ => None,
    }
}

fn explain(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::ExpiredSignature => "the token has expired",
        ErrorKind::ImmatureSignature => "the token is not valid yet",
        ErrorKind::InvalidAudience => "the token is for another audience than auth.jwt.audience",
        ErrorKind::InvalidIssuer => "the token is from another issuer",
        ErrorKind::InvalidAlgorithm => "the token has another algorithm than auth.jwt.algorithm",
        ErrorKind::MissingRequiredClaim(_) => "the token lacks `exp`, or the `iss` or `aud` that this server checks",
        _ => "the bearer token is not a signed JWT",
    }
}

fn algorithm(jwt: &Jwt) -> (jsonwebtoken::Algorithm, AlgorithmFamily) {
    match jwt.algorithm.unwrap_or_default() {
        Algorithm::HS256 => (jsonwebtoken::Algorithm::HS256, AlgorithmFamily::Hmac),
        Algorithm::RS256 => (jsonwebtoken::Algorithm::RS256, AlgorithmFamily::Rsa),
        Algorithm::ES256 => (jsonwebtoken::Algorithm::ES256, AlgorithmFamily::Ec),
        Algorithm::EdDSA => (jsonwebtoken::Algorithm::EdDSA, AlgorithmFamily::Ed),
    }
}

fn parse_keys(
    text: &str,
    algorithm: jsonwebtoken::Algorithm,
    family: AlgorithmFamily,
) -> Result<Vec<(Option<String>, DecodingKey)>> {
    ensure!(!text.contains("PRIVATE KEY"), "this is a private key; flashgate needs only the public one");
    let keys = if text.starts_with('{') {
        let set: Value = serde_json::from_str(text).context("not a JWKS")?;
        // A provider's set often has keys for other uses too.
        let is_for_us = |key: &&Value| key["use"] != "enc" && (key["alg"].is_null() || key["alg"] == json!(algorithm));
        let keys =
            set["keys"].as_array().into_iter().flatten().filter(is_for_us).filter_map(|key| Jwk::deserialize(key).ok());
        let keys = keys.filter_map(|jwk| Some((jwk.common.key_id.clone(), DecodingKey::from_jwk(&jwk).ok()?)));
        keys.filter(|(_, key)| key.family() == family).collect()
    } else {
        let key = match family {
            AlgorithmFamily::Rsa => DecodingKey::from_rsa_pem(text.as_bytes()),
            AlgorithmFamily::Ec => DecodingKey::from_ec_pem(text.as_bytes()),
            _ => DecodingKey::from_ed_pem(text.as_bytes()),
        };
        Vec::from_iter(key.ok().map(|key| (None, key)))
    };
    ensure!(!keys.is_empty(), "it has no public key for {algorithm:?}, as PEM or in a JWKS");
    let size = |key: &DecodingKey| match key.kind() {
        DecodingKeyKind::SecretOrDer(bytes) | DecodingKeyKind::RsaModulusExponent { n: bytes, .. } => bytes.len(),
    };
    let is_weak = family == AlgorithmFamily::Rsa && keys.iter().any(|(_, key)| size(key) < MIN_RSA_BYTES);
    ensure!(!is_weak, "too weak: an RSA key needs at least 2048 bits");
    Ok(keys)
}

/// Signs a token that a server with these settings accepts.
pub fn mint(jwt: &Jwt, buyer: &str, lifetime: Duration, private_key: Option<&[u8]>) -> Result<String> {
    ensure!(self::buyer(buyer.into()).is_some(), "a buyer id has from 1 to {MAX_BUYER_BYTES} bytes");
    let (algorithm, family) = algorithm(jwt);
    let key = match (&jwt.secret, private_key, family) {
        (Some(secret), ..) => EncodingKey::from_secret(secret.expose().as_bytes()),
        (None, None, _) => bail!("signing with {algorithm:?} needs --private-key FILE"),
        (None, Some(pem), AlgorithmFamily::Rsa) => EncodingKey::from_rsa_pem(pem),
        (None, Some(pem), AlgorithmFamily::Ec) => EncodingKey::from_ec_pem(pem),
        (None, Some(pem), _) => EncodingKey::from_ed_pem(pem),
    };
    let key = key.with_context(|| format!("the private key is not PKCS #8 PEM for {algorithm:?}"))?;
    let mut claims =
        json!({"sub": buyer, "exp": jsonwebtoken::get_current_timestamp().saturating_add(lifetime.as_secs())});
    for (name, value) in [("iss", &jwt.issuer), ("aud", &jwt.audience)] {
        if let Some(value) = value {
            claims[name] = json!(value);
        }
    }
    Ok(jsonwebtoken::encode(&Header::new(algorithm), &claims, &key)?)
}
