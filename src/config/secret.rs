use std::{
    borrow::Cow,
    fmt,
    path::{Path, PathBuf},
    slice,
};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use super::{File, Files, Flaw, Jwt, values::file_value};

/// Text that must not be printed, given in place or as `{ file = "path" }`.
#[derive(Clone, PartialEq)]
pub struct Secret {
    text: String,
    /// Where the text is still to be read from.
    file: Option<PathBuf>,
}

impl Secret {
    pub fn expose(&self) -> &str {
        &self.text
    }

    /// The text as a URL, unless a bare `/`, `?` or `#` in its password would make part of that
    /// password pass for the host or the path, and so be shown.
    pub fn expose_url(&self) -> Option<&str> {
        let (_, rest) = self.text.split_once("://")?;
        let after_host = rest.find(['/', '?', '#']).map_or("", |end| &rest[end..]);
        (!after_host.contains('@')).then_some(&self.text)
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self { text: text.into(), file: None }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// One secret, or a list of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Secrets(pub Vec<Secret>);

file_value!(
    Secret,
    {
        "type": ["string", "object"],
        "properties": {"file": {"type": "string"}},
        "required": ["file"],
        "additionalProperties": false,
    },
    secret
);
file_value!(Secrets, {"type": ["string", "object", "array"]}, |value| {
    let values = value.as_array().map_or(slice::from_ref(value), Vec::as_slice);
    values.iter().map(secret).collect::<Result<_, _>>().map(Secrets)
});

fn secret(value: &Value) -> Result<Secret, String> {
    match (value, &value["file"]) {
        (Value::String(text), _) => Ok(text.as_str().into()),
        (Value::Object(table), Value::String(path)) if table.len() == 1 => {
            Ok(Secret { text: String::new(), file: Some(path.into()) })
        }
        _ => Err("expected text in quotes, or { file = \"path\" }".into()),
    }
}

/// Anchors the file's paths at its own folder, and reads the secrets and keys that it names.
pub(super) fn read_files(file: &mut File, files: &mut Files) -> Result<(), Flaw> {
    let File { admin, database, redis, auth, .. } = file;
    let folder = files.main().parent().unwrap_or(Path::new("")).to_owned();
    for path in [Some(&mut database.path), database.ca_file.as_mut(), redis.ca_file.as_mut()].into_iter().flatten() {
        *path = folder.join(&path);
    }
    let mut read = |key: &[&str], path: &Path| {
        let path = folder.join(path);
        files.read(&path).map_err(|error| Flaw::new(key, format!("cannot read {}: {error}", path.display())))
    };
    if let Some(Jwt { key_file: Some(path), public_keys, .. }) = &mut auth.jwt {
        *public_keys = read(&["auth", "jwt", "key_file"], path)?;
    }
    let secrets: [(&[&str], &mut [Secret]); 7] = [
        (&["admin", "token"], &mut admin.token.0),
        (&["database", "url"], database.url.as_mut_slice()),
        (&["redis", "url"], redis.url.as_mut_slice()),
        (&["redis", "sentinel_password"], redis.sentinel_password.as_mut_slice()),
        (&["redis", "redlock_urls"], &mut redis.redlock_urls),
        (&["auth", "gateway_secret"], &mut auth.gateway_secret.0),
        (&["auth", "jwt", "secret"], auth.jwt.as_mut().map_or(&mut [], |jwt| jwt.secret.as_mut_slice())),
    ];
    for (key, secrets) in secrets {
        for secret in secrets {
            if let Some(path) = secret.file.take() {
                secret.text = read(key, &path)?;
            }
        }
    }
    Ok(())
}
