use anyhow::Result;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use crate::{
    app::{App, Reloader},
    config::Config,
    domain::Phase,
    http::orders_path,
    sales::Scope,
};

pub async fn run(load: impl FnOnce() -> Result<Config>) -> Result<()> {
    // Before anything slow, as a signal that nobody listens for kills the process.
    let hangups = signal(SignalKind::hangup())?;
    let (mut terminations, mut interrupts) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let config = load()?;
    let app = tokio::select! {
        app = App::start(&config, Scope::WholeLedger) => app?,
        _ = terminations.recv() => return Ok(()),
        _ = interrupts.recv() => return Ok(()),
    };
    announce(&config, &app);
    let mut reloader = Reloader::new(config, &app);
    let is_behind_balancer = tokio::select! {
        () = reloader.run(hangups) => false,
        _ = terminations.recv() => true,
        _ = interrupts.recv() => false,
    };
    tracing::info!("stopping");
    let server = &reloader.config.server;
    let noticed = async {
        if is_behind_balancer {
            drop(timeout(server.drain_delay.0, interrupts.recv()).await);
        }
    };
    app.stop(noticed, server.request_timeout.0).await;
    Ok(())
}

fn announce(config: &Config, app: &App) {
    say!("flashgate {}", env!("CARGO_PKG_VERSION"));
    say!("  buyers  http://{}", app.server.address);
    say!("  admin   http://{}  (status page, /metrics)", app.admin.address);
    say!("  ledger  {}", app.sales.ledger().describe());
    say!("  gate    {}", app.sales.gate().map_or("none".into(), |gate| gate.describe()));
    if config.auth.is_local_trial() {
        say!("\nThis is a local trial: Buyer-Id is taken on trust.");
        if let Some(line) = curl_line(app) {
            say!("Buy a unit:\n\n  {line}\n");
        }
    }
}

/// Prefers a sale that is open, and an item that is left.
fn curl_line(app: &App) -> Option<String> {
    let now = app.sales.ledger().now();
    let (running, _) =
        app.sales.on_offer().into_iter().min_by_key(|(sale, _)| sale.book.latest().phase(now) != Phase::Open)?;
    let sale = running.book.latest();
    let item = sale.rules.stock.keys().min_by_key(|item| sale.available(item) == 0)?;
    let mut line =
        format!("curl -X POST -H 'Buyer-Id: alice' http://{}{}", app.server.address, orders_path(running.book.name()));
    if !item.is_empty() {
        line += &format!(" -d '{}'", serde_json::json!({"item": item}).to_string().replace('\'', "\\u0027"));
    }
    Some(line)
}
