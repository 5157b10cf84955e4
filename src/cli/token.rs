use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};

use crate::{config::Config, http::mint};

#[derive(clap::Args)]
pub struct Options {
    buyer: String,
    /// How long the token is good for
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    ttl: Duration,
    /// A PEM private key, for algorithms other than HS256
    #[arg(long, value_name = "FILE")]
    private_key: Option<PathBuf>,
}

pub fn run(config: &Config, options: &Options) -> Result<()> {
    let jwt = config.auth.jwt.as_ref().context("the file has no [auth.jwt] table to sign for")?;
    let read = |path: &PathBuf| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let private_key = options.private_key.as_ref().map(read).transpose()?;
    say!("{}", mint(jwt, &options.buyer, options.ttl, private_key.as_deref())?);
    Ok(())
}
