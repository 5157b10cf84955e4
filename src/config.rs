//! `strategies.toml`: its schema, its sources, and the checks that it must pass.

mod checks;
mod error;
mod file;
mod files;
mod plan;
mod secret;
mod source;
mod strategy;
mod values;

use std::{collections::BTreeMap, net::SocketAddr, path::Path};

pub use error::ConfigError;
pub use file::{Admin, Algorithm, Auth, Database, Jwt, Redis, Server};
pub use plan::Plan;
pub use secret::Secret;
pub use strategy::{LockScope, Mechanism, StageName, Strategy, built_in_strategies};
pub use values::Rate;

use self::{error::Flaw, file::File, files::Files, source::Source};
use crate::domain::SaleName;

/// The strategy that oversells, which only `bench` runs.
pub const CONTROL: &str = "unguarded";

/// A valid configuration, with defaults filled in and secrets read.
#[derive(Clone, Debug)]
pub struct Config {
    pub server: Server,
    pub admin: Admin,
    pub database: Database,
    pub redis: Redis,
    pub auth: Auth,
    pub sales: BTreeMap<SaleName, Plan>,
    pub files: Files,
    /// Keys whose edits were set aside, as they cannot change while the server runs.
    pub awaiting_restart: Vec<&'static str>,
}

impl Config {
    /// Reads the file and the environment's overrides.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::from_source(&Source::read(path)?, None)
    }

    /// For commands that need only the stores. A replica sells on through a mistake in a sale's
    /// keys, so the emergency stop must work through it too.
    pub fn load_without_sales(path: &Path) -> Result<Self, ConfigError> {
        Self::from_source(&Source::read(path)?.without_sales(), None)
    }

    /// Reads the file again, keeping what cannot change while the server runs.
    pub fn reload(&self) -> Result<Self, ConfigError> {
        Self::from_source(&Source::read(self.files.main())?, Some(self))
    }

    /// Takes `text` as if it stood at `path`, with no overrides.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        Self::from_source(&Source::new(text, path, [])?, None)
    }

    /// Where the admin listener is. A replica carries on through an invalid edit, and so must
    /// its health probe, so nothing else in the file is looked at.
    pub fn admin_address(path: &Path) -> SocketAddr {
        let source = Source::read(path).or_else(|_| Source::environment_only(path));
        source.ok().and_then(|source| source.value("admin.listen")).unwrap_or(Admin::default().listen)
    }

    /// The file's JSON Schema, for editors.
    pub fn schema() -> schemars::Schema {
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<File>()
    }

    fn from_source(source: &Source, running: Option<&Self>) -> Result<Self, ConfigError> {
        let resolved = source.extract().and_then(|file| Self::resolve(file, source.files(), running));
        resolved.map_err(|flaw| source.blame(flaw))
    }

    fn resolve(mut file: File, mut files: Files, running: Option<&Self>) -> Result<Self, Flaw> {
        secret::read_files(&mut file, &mut files)?;
        let awaiting_restart = running.map(|running| running.pin(&mut file)).unwrap_or_default();
        checks::check(&file)?;
        let sales = plan::resolve(&file)?;
        let File { server, admin, database, redis, auth, .. } = file;
        Ok(Self { server, admin, database, redis, auth, sales, files, awaiting_restart })
    }

    /// Puts the running values of start-only keys back, and names those that were edited.
    fn pin(&self, file: &mut File) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(edited: &mut T, running: &T) -> bool {
            std::mem::replace(edited, running.clone()) != *running
        }
        let (server, running) = (&mut file.server, &self.server);
        let keys = [
            ("server.listen", keep(&mut server.listen, &running.listen)),
            ("server.max_connections", keep(&mut server.max_connections, &running.max_connections)),
            ("server.idle_timeout", keep(&mut server.idle_timeout, &running.idle_timeout)),
            ("admin.listen", keep(&mut file.admin.listen, &self.admin.listen)),
            ("database", keep(&mut file.database, &self.database)),
            ("redis", keep(&mut file.redis, &self.redis)),
        ];
        keys.into_iter().filter(|(_, edited)| *edited).map(|(key, _)| key).collect()
    }
}

#[cfg(test)]
mod tests;
