//! Rules that span several keys, other than a sale's own.

use std::time::Duration;

use super::{Algorithm, CONTROL, File, Flaw, Jwt, Secret};

const MIN_BEARER_BYTES: usize = 16;
/// RFC 7518 wants an HS256 key at least as long as the hash.
const MIN_HS256_BYTES: usize = 32;

pub(super) fn check(file: &File) -> Result<(), Flaw> {
    stores(file)?;
    credentials(file)?;
    listeners(file)?;
    for (name, strategy) in &file.strategies {
        require(name != CONTROL, &["strategies", name], "this name is kept for `flashgate bench`")?;
        if let Some((key, cause)) = strategy.flaw() {
            return Err(Flaw::new(&["strategies", name, key], cause));
        }
    }
    Ok(())
}

fn require(holds: bool, key: &[&str], cause: &str) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw::new(key, cause)) }
}

fn stores(File { database, redis, .. }: &File) -> Result<(), Flaw> {
    require(
        redis.url.is_none() || database.url.is_some(),
        &["redis", "url"],
        "Redis needs database.url too: on the embedded ledger each replica would sell its own copy of the stock",
    )?;
    require(redis.redlock_urls.is_empty() || redis.url.is_some(), &["redis", "redlock_urls"], "set redis.url too")?;
    require(redis.timeout.0.as_millis() > 0, &["redis", "timeout"], "the least is 1ms")
}

fn listeners(File { server, .. }: &File) -> Result<(), Flaw> {
    for (key, span) in [("request_timeout", server.request_timeout), ("idle_timeout", server.idle_timeout)] {
        require(span.0 >= Duration::from_secs(1), &["server", key], "the least is 1s")?;
    }
    for origin in &server.cors_origins {
        let host = origin.split_once("://").map(|(_, host)| host);
        let is_origin = host.is_some_and(|host| !host.is_empty() && !host.contains(['/', '*', ' ']));
        let cause =
            format!("{origin:?} is not an origin such as \"https://shop.example\", with no path or final slash");
        require(origin == "*" || is_origin, &["server", "cors_origins"], &cause)?;
    }
    Ok(())
}

fn credentials(File { admin, auth, .. }: &File) -> Result<(), Flaw> {
    let bearers = [(["admin", "token"], &admin.token.0), (["auth", "gateway_secret"], &auth.gateway_secret.0)];
    for (key, secrets) in bearers {
        require(secrets.len() <= 2, &key, "give one, or two during a rotation")?;
        for secret in secrets {
            strength(secret, MIN_BEARER_BYTES, &key)?;
            let fits_header = secret.expose().bytes().all(|byte| byte.is_ascii_graphic());
            require(fits_header, &key, "it travels in a header, so it must be ASCII with no spaces")?;
        }
    }
    let mut buyers_secrets = auth.gateway_secret.0.iter().chain(auth.jwt.iter().flat_map(|jwt| &jwt.secret));
    let is_shared = buyers_secrets.any(|secret| admin.token.0.contains(secret));
    require(!is_shared, &["admin", "token"], "it must differ from the secrets under [auth]")?;
    auth.jwt.as_ref().map_or(Ok(()), jwt)
}

fn jwt(jwt: &Jwt) -> Result<(), Flaw> {
    let key = |name| ["auth", "jwt", name];
    match (jwt.algorithm.unwrap_or_default(), &jwt.secret, &jwt.key_file) {
        (_, Some(_), Some(_)) => Err(Flaw::new(&key("key_file"), "give `secret` or `key_file`, not both")),
        (Algorithm::HS256, Some(secret), None) => strength(secret, MIN_HS256_BYTES, &key("secret")),
        (Algorithm::HS256, None, Some(_)) => {
            Err(Flaw::new(&key("algorithm"), "a key file needs RS256, ES256 or EdDSA"))
        }
        (Algorithm::HS256, None, None) => Err(Flaw::new(&key("secret"), "HS256 needs a secret")),
        (_, _, None) => Err(Flaw::new(&key("key_file"), "this algorithm needs a PEM or JWKS file")),
        (_, None, Some(_)) => Ok(()),
    }
}

fn strength(secret: &Secret, least: usize, key: &[&str]) -> Result<(), Flaw> {
    let cause = format!("too weak: it needs at least {least} bytes; make one with `openssl rand -hex 32`");
    require(secret.expose().len() >= least, key, &cause)
}
