//! The kinds of value that the file is written in.

use std::{borrow::Cow, collections::BTreeMap, fmt, time::Duration};

use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use crate::domain::{Item, Time};

/// Exact as a Lua number, even summed over all items.
const MAX_UNITS: u64 = 1_000_000_000_000;
const MAX_ITEMS: usize = 1000;
const MAX_NAME_BYTES: usize = 128;
const MAX_SPAN: Duration = Duration::from_secs(366 * 86_400);

/// Gives a type its schema, and its deserializer in the form of a function from a loose value.
macro_rules! file_value {
    ($type:ty, $schema:tt, $parse:expr) => {
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let parse: fn(&Value) -> Result<Self, String> = $parse;
                parse(&Value::deserialize(deserializer)?).map_err(Error::custom)
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}
pub(super) use file_value;

/// Turns a word such as "off" into `None`.
fn unless<T>(word: &str, value: &Value, parse: fn(&Value) -> Result<T, String>) -> Result<Option<T>, String> {
    if value == word {
        return Ok(None);
    }
    parse(value).map(Some).map_err(|cause| format!("{cause} (or write {word:?})"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub Duration);

#[derive(Clone, Copy, Debug)]
pub struct SpanOrOff(pub Option<Duration>);

file_value!(Span, {"type": "string", "examples": ["500ms", "30s", "10m"]}, |value| span(value).map(Span));
file_value!(SpanOrOff, {"type": "string", "examples": ["10m", "off"]}, |value| {
    unless("off", value, positive_span).map(SpanOrOff)
});

fn span(value: &Value) -> Result<Duration, String> {
    match value.as_str().map(humantime::parse_duration) {
        Some(Ok(span)) if span <= MAX_SPAN => Ok(span),
        Some(Ok(_)) => Err(format!("{value} is more than a year (minutes are \"m\")")),
        _ => Err(format!("{value} is not a length of time such as \"500ms\", \"30s\" or \"10m\"")),
    }
}

fn positive_span(value: &Value) -> Result<Duration, String> {
    let span = span(value)?;
    if span.as_millis() == 0 { Err(format!("{value} is less than a millisecond")) } else { Ok(span) }
}

#[derive(Clone, Copy, Debug)]
pub struct Moment(pub Time);

file_value!(Moment, {"type": "string", "examples": ["2027-03-01T10:00:00+08:00"]}, |value| {
    // The TOML parser hands a bare date over as a table with one entry.
    let text = value.as_object().and_then(|table| table.values().next()).unwrap_or(value);
    let parsed = text.as_str().and_then(|text| text.parse::<jiff::Timestamp>().ok());
    parsed.map(|time| Moment(time.into())).ok_or_else(|| {
        format!("{text} is not a date and time with an offset, such as 2027-03-01T10:00:00+08:00 (Z for UTC)")
    })
});

#[derive(Clone, Copy, Debug)]
pub struct Limit(pub Option<u64>);

file_value!(Limit, {"anyOf": [{"type": "integer", "minimum": 1}, {"const": "unlimited"}]}, |value| {
    unless("unlimited", value, |value| units(value, 1)).map(Limit)
});

fn units(value: &Value, least: u64) -> Result<u64, String> {
    let number = value.as_u64().filter(|units| (least..=MAX_UNITS).contains(units));
    number.ok_or_else(|| format!("{value} is not a whole number from {least} to {MAX_UNITS}"))
}

#[derive(Clone, Debug)]
pub struct Stock(pub BTreeMap<Item, u64>);

file_value!(
    Stock,
    {"type": ["integer", "object"], "minimum": 0, "additionalProperties": {"type": "integer", "minimum": 0}},
    |value| match value.as_object() {
        None => Ok(Stock([(Item::default(), units(value, 0)?)].into())),
        Some(items) if (1..=MAX_ITEMS).contains(&items.len()) => {
            items.iter().map(|(name, value)| item(name, value)).collect::<Result<_, _>>().map(Stock)
        }
        Some(_) => Err(format!("a sale has from 1 to {MAX_ITEMS} items")),
    }
);

fn item(name: &str, value: &Value) -> Result<(Item, u64), String> {
    let units = match value.is_object() {
        true => Err("a name with a dot needs quotes, as in \"42.5\" = 10".into()),
        false => check_name(name).and_then(|()| units(value, 0)),
    };
    units.map(|units| (name.into(), units)).map_err(|cause| format!("item {name:?}: {cause}"))
}

pub fn check_name(name: &str) -> Result<(), String> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        Err(format!("a name has from 1 to {MAX_NAME_BYTES} bytes"))
    } else if name.trim() != name || name.contains(char::is_control) || matches!(name, "." | "..") {
        Err("a name cannot start or end with a space, hold a control character, or be . or ..".into())
    } else {
        Ok(())
    }
}

/// `tries` in each `period`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub tries: u32,
    pub period: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct RateOrOff(pub Option<Rate>);

file_value!(Rate, {"type": "string", "examples": ["1/s", "30/m", "5/10s"]}, rate);
file_value!(RateOrOff, {"type": "string", "examples": ["10/s", "30/m", "off"]}, |value| {
    unless("off", value, rate).map(RateOrOff)
});

fn rate(value: &Value) -> Result<Rate, String> {
    let parse = || {
        let (tries, period) = value.as_str()?.split_once('/')?;
        let period = period.trim();
        let one = if period.starts_with(char::is_alphabetic) { "1" } else { "" };
        let period = positive_span(&format!("{one}{period}").into()).ok()?;
        Some(Rate { tries: tries.trim().parse().ok().filter(|tries| *tries > 0)?, period })
    };
    parse().ok_or_else(|| format!("{value} is not a rate such as \"10/s\", \"30/m\" or \"5/10s\""))
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.tries, humantime::format_duration(self.period))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Network(pub IpNet);

file_value!(Network, {"type": "string", "examples": ["10.0.0.0/8", "::1"]}, |value| {
    let text = value.as_str().unwrap_or_default();
    let network = text.parse().or_else(|_| text.parse::<std::net::IpAddr>().map(IpNet::from));
    network.map(Network).map_err(|_| format!("{value} is not an address or a CIDR such as \"10.0.0.0/8\""))
});
