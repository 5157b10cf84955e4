use figment::error::{Actual, Kind};

/// Says which file or variable is wrong, at which key, and why. It never quotes a secret.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {cause}")]
pub struct ConfigError {
    pub(super) origin: String,
    pub(super) cause: String,
}

/// What is wrong with one key, before it is known where that key was set.
#[derive(Debug)]
pub(super) struct Flaw {
    pub key: Vec<String>,
    pub cause: String,
}

impl Flaw {
    pub fn new(key: &[&str], cause: impl Into<String>) -> Self {
        Self { key: key.iter().map(|part| part.to_string()).collect(), cause: cause.into() }
    }
}

impl From<figment::Error> for Flaw {
    fn from(error: figment::Error) -> Self {
        let mut key = error.path.clone();
        let cause = match &error.kind {
            Kind::UnknownField(name, valid) => format!("unknown key; {}", suggest(name, valid)),
            Kind::UnknownVariant(name, valid) => format!("unknown name {name:?}; {}", suggest(name, valid)),
            Kind::MissingField(name) => {
                key.push(name.to_string());
                "this key is required".into()
            }
            // The text could be a secret in the wrong place.
            Kind::InvalidType(Actual::Str(_), expected) => format!("expected {}, not text", plain(expected)),
            Kind::InvalidType(found, expected) | Kind::InvalidValue(found, expected) => {
                format!("expected {}, not {found}", plain(expected))
            }
            other => other.to_string(),
        };
        Self { key, cause }
    }
}

/// Serde's names for types, as TOML's users know them.
fn plain(expected: &str) -> &str {
    match expected {
        "a sequence" => "a list",
        "a map" => "a table",
        "u32" | "u64" | "usize" => "a whole number, 0 or more",
        _ if expected.starts_with("a nonzero") => "a whole number, 1 or more",
        _ if expected.starts_with("struct ") => "a table",
        _ => expected,
    }
}

/// Offers the valid name nearest to `name`, or lists them all where none is near.
pub(super) fn suggest(name: &str, valid: &[&str]) -> String {
    let likeness = |candidate: &str| strsim::jaro_winkler(&name.to_lowercase(), candidate);
    match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.75 => format!("did you mean `{nearest}`?"),
        _ => format!("the choices are {}", valid.join(", ")),
    }
}
