//! Layers the built-in strategies, the file and the environment.

use std::{fs, io::ErrorKind, path::Path};

use figment::{
    Figment,
    providers::{Format, Serialized, Toml},
    value::{Dict, Value},
};

use super::{ConfigError, File, Files, Flaw, strategy::BUILT_IN};

const PREFIX: &str = "FLASHGATE_";

/// Keys whose variables are taken to the letter, unless they hold a list. Others are read as TOML
/// where they can be, which would turn a secret such as `007` into a number.
const TEXT_KEYS: [&str; 9] = ["url", "secret", "token", "password", "file", "path", "issuer", "audience", "strategy"];

pub(super) struct Source {
    files: Files,
    figment: Figment,
    /// Each variable that was applied, with the key that it sets.
    variables: Vec<(String, Vec<String>)>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let text = fs::read_to_string(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                in_file(path, "no such file; write one with `flashgate init`, or name yours with --config")
            }
            ErrorKind::InvalidData => in_file(path, "not UTF-8; save it again with that encoding"),
            _ => in_file(path, error),
        })?;
        Self::new(&text, path, environment())
    }

    pub fn environment_only(path: &Path) -> Result<Self, ConfigError> {
        Self::new("[sales]", path, environment())
    }

    pub fn new(
        text: &str,
        path: &Path,
        environment: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, ConfigError> {
        // The parser's own rendering quotes the line, which may hold a password.
        let table: Dict = Toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            in_file(path, format!("line {line}: {}", error.message().replace('\n', "; ")))
        })?;
        if table.is_empty() {
            return Err(in_file(path, "the file is empty; add a sale, such as [sales.console] with stock = 150"));
        }
        let mut figment = Figment::from(Toml::string(BUILT_IN)).merge(Serialized::defaults(&table));
        let mut variables = Vec::new();
        for (name, text) in environment {
            let Some(parts) = name.strip_prefix(PREFIX).filter(|rest| rest.contains("__")) else { continue };
            let key = key_as_in_file(parts, &table);
            let is_text = key.last().is_some_and(|last| TEXT_KEYS.iter().any(|end| last.ends_with(end)));
            let as_toml = Toml::from_str::<Dict>(&format!("value = {text}")).ok().and_then(|mut it| it.remove("value"));
            let value = as_toml.filter(|value| !is_text || value.as_array().is_some()).unwrap_or(Value::from(text));
            let nested = key.iter().rfold(value, |value, part| Dict::from([(part.clone(), value)]).into());
            figment = figment.merge(Serialized::defaults(nested));
            variables.push((name, key));
        }
        Ok(Self { files: Files::new(path, text), figment, variables })
    }

    pub fn without_sales(self) -> Self {
        let mut tables: Dict = self.figment.extract().expect("each layer is a table");
        tables.retain(|name, _| !["sales", "defaults", "strategies"].contains(&name));
        Self { figment: Figment::from(Serialized::defaults(tables)), ..self }
    }

    pub fn files(&self) -> Files {
        self.files.clone()
    }

    pub fn value<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.figment.extract_inner(key).ok()
    }

    pub fn extract(&self) -> Result<File, Flaw> {
        Ok(self.figment.extract()?)
    }

    /// Finds where the flawed key was set.
    pub fn blame(&self, Flaw { key, cause }: Flaw) -> ConfigError {
        let cause = format!("{}: {cause}", key.join("."));
        match self.variables.iter().find(|(_, set)| set.starts_with(&key) || key.starts_with(set)) {
            Some((name, _)) => ConfigError { origin: name.clone(), cause },
            None => in_file(self.files.main(), cause),
        }
    }
}

fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

fn in_file(path: &Path, cause: impl ToString) -> ConfigError {
    ConfigError { origin: path.display().to_string(), cause: cause.to_string() }
}

/// Spells a variable's key as the file does, so that `SALES__BLACK_FRIDAY__STOCK` changes
/// `Black-Friday` rather than starting a second sale.
fn key_as_in_file(parts: &str, file: &Dict) -> Vec<String> {
    let loose = |name: &str| name.to_lowercase().replace('-', "_");
    let mut table = Some(file);
    let spell = |part: &str| {
        let entry = table.and_then(|table| table.iter().find(|(name, _)| loose(name) == loose(part)));
        table = entry.and_then(|(_, value)| value.as_dict());
        entry.map_or_else(|| part.to_lowercase(), |(name, _)| name.clone())
    };
    parts.split("__").map(spell).collect()
}
