use humantime::format_duration;

use crate::{
    config::{Config, Plan, Rate, StageName},
    domain::{Phase, Sale, Time},
};

pub fn run(config: &Config) {
    let now = Time::system();
    for (name, plan) in &config.sales {
        let opening = match (Sale::new(plan.rules.clone()).phase(now), plan.rules.starts_at) {
            (Phase::Scheduled, Some(start)) => {
                format!("opens in {}", format_duration(std::time::Duration::from_secs(now.until(start).as_secs())))
            }
            (Phase::Ended, _) => "has ended".into(),
            (Phase::SoldOut, _) => "has no stock".into(),
            _ => "opens at once".into(),
        };
        say!("{name}: {opening}");
        for (key, value) in plan.rules.describe().into_iter().chain(settings(plan)) {
            say!("  {key:16}{value}");
        }
        say!();
    }
    say!("{} is valid. Sales: {}", config.files.main().display(), config.sales.len());
}

/// The settings that the sale's chain uses.
fn settings(plan: &Plan) -> Vec<(&'static str, String)> {
    let strategy = &plan.strategy;
    let span = |span| format_duration(span).to_string();
    let rate = |rate: Option<Rate>| rate.map_or("off".into(), |rate| rate.to_string());
    let name = |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase();
    let mut settings = vec![("strategy", plan.strategy_name.clone()), ("chain", strategy.chain_text())];
    for stage in &strategy.chain {
        settings.extend(match stage {
            StageName::Rate => {
                vec![("rate.per_buyer", rate(plan.rate_per_buyer)), ("rate.per_ip", rate(plan.rate_per_ip))]
            }
            StageName::Throttle => vec![("throttle", strategy.throttle.to_string())],
            StageName::Queue => vec![("ticket_ttl", span(strategy.ticket_ttl.0))],
            StageName::Reserve => vec![
                ("reserve", name(&strategy.reserve)),
                ("preload", plan.preload.to_string()),
                ("preload_ahead", span(plan.preload_ahead)),
            ],
            StageName::Lock => vec![("lock", name(&strategy.lock)), ("lock_ttl", span(strategy.lock_ttl.0))],
            StageName::Commit => vec![("batch_size", strategy.batch_size.to_string())],
            StageName::Dedup | StageName::Compensate | StageName::Unguarded => vec![],
        });
    }
    if strategy.has(StageName::Dedup) || strategy.has(StageName::Reserve) {
        settings.push(("key_ttl", span(plan.key_ttl)));
    }
    settings
}
