//! Resolves each sale's keys against `[defaults]` and the built-in values.

use std::{collections::BTreeMap, time::Duration};

use super::{File, Flaw, Mechanism, Rate, StageName, Strategy, error::suggest, file::SaleKeys, values::check_name};
use crate::domain::{Rules, SaleName};

/// Filling a list is one script, during which Redis serves nobody else.
const MAX_LIST_PRELOAD: u64 = 1_000_000;

/// All that the file says about one sale.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub rules: Rules,
    pub strategy_name: String,
    pub strategy: Strategy,
    pub preload: u64,
    pub preload_ahead: Duration,
    pub key_ttl: Duration,
    pub rate_per_buyer: Option<Rate>,
    pub rate_per_ip: Option<Rate>,
}

pub(super) fn resolve(file: &File) -> Result<BTreeMap<SaleName, Plan>, Flaw> {
    file.sales.iter().map(|(name, keys)| Ok((name.into(), plan(file, name, keys)?))).collect()
}

fn plan(file: &File, name: &str, own: &SaleKeys) -> Result<Plan, Flaw> {
    macro_rules! key {
        ($($field:ident).+) => { own.$($field).+.as_ref().or(file.defaults.$($field).+.as_ref()) };
    }
    // Blames `[defaults]` for a value that came from there.
    macro_rules! flaw {
        ($field:ident, $cause:expr) => {
            match own.$field.is_none() && file.defaults.$field.is_some() {
                true => Flaw::new(&["defaults", stringify!($field)], $cause),
                false => Flaw::new(&["sales", name, stringify!($field)], $cause),
            }
        };
    }
    check_name(name).map_err(|cause| Flaw::new(&["sales", name], cause))?;
    if key!(hold_ttl).is_none() && file.auth.jwt.is_some() {
        let cause = "required with [auth.jwt], where buyers order before paying: set \"10m\", say, \
                     so that unpaid units come back, or \"off\" to confirm every order at once";
        return Err(flaw!(hold_ttl, cause));
    }
    let rules = Rules {
        stock: key!(stock).ok_or_else(|| flaw!(stock, "this key is required"))?.0.clone(),
        limit: key!(limit_per_buyer).map_or(Some(1), |limit| limit.0),
        starts_at: key!(starts_at).map(|moment| moment.0),
        ends_at: key!(ends_at).map(|moment| moment.0),
        hold_ttl: key!(hold_ttl).and_then(|ttl| ttl.0),
    };
    if let Some((start, end)) = rules.starts_at.zip(rules.ends_at).filter(|(start, end)| end <= start) {
        return Err(flaw!(ends_at, format!("{end} is not after the start of {name}, {start}")));
    }
    let usual = if file.redis.url.is_some() { "redis_counter" } else { "group_commit" };
    let strategy_name = key!(strategy).map_or(usual, String::as_str);
    let plan = Plan {
        rules,
        strategy_name: strategy_name.into(),
        strategy: strategy(file, strategy_name).map_err(|cause| flaw!(strategy, cause))?.clone(),
        preload: key!(preload).map_or(10_000, |units| units.get()),
        preload_ahead: key!(preload_ahead).map_or(Duration::from_secs(300), |span| span.0),
        key_ttl: key!(key_ttl).map_or(Duration::from_secs(3600), |span| span.0),
        rate_per_buyer: key!(rate.per_buyer)
            .map_or(Some(Rate { tries: 100, period: Duration::from_secs(1) }), |rate| rate.0),
        rate_per_ip: key!(rate.per_ip).and_then(|rate| rate.0),
    };
    if plan.key_ttl.as_millis() == 0 {
        return Err(flaw!(key_ttl, "the least is 1ms"));
    }
    if plan.strategy.has(StageName::Reserve)
        && plan.strategy.reserve == Mechanism::List
        && plan.preload > MAX_LIST_PRELOAD
    {
        return Err(flaw!(
            preload,
            format!("a list holds at most {MAX_LIST_PRELOAD} tokens; it is refilled as they go")
        ));
    }
    Ok(plan)
}

fn strategy<'a>(file: &'a File, name: &str) -> Result<&'a Strategy, String> {
    if name == super::CONTROL {
        return Err("`unguarded` oversells, so only `flashgate bench` runs it".into());
    }
    let Some(strategy) = file.strategies.get(name) else {
        let names: Vec<_> = file.strategies.keys().map(String::as_str).collect();
        return Err(format!("unknown strategy {name:?}; {}", suggest(name, &names)));
    };
    match strategy.stage_needing_redis() {
        Some(stage) if file.redis.url.is_none() => Err(format!(
            "`{name}` needs Redis for its `{stage}` stage; set redis.url (and restart), or use `group_commit`"
        )),
        _ => Ok(strategy),
    }
}
