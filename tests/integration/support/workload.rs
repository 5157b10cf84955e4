//! Seeded clients who buy, click twice, pay, cancel, walk away, hang up, and retry with their keys.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Buy, Reply, STRATEGIES, Shop, checker::RETURN_MS, eventually, pause, replica::Endpoint};

const CLIENTS: u64 = 16;
const LIMIT: u64 = 6;
/// One item sells out early. The other lasts through the fault.
const ITEMS: [(&str, u64); 2] = [("scarce", 12), ("plenty", 300)];

/// `TEST_SEED` picks other clients.
pub fn seed() -> u64 {
    std::env::var("TEST_SEED").map_or(1, |seed| seed.parse().unwrap())
}

/// A sale for each strategy with holds, and one without.
pub fn sales() -> Vec<String> {
    STRATEGIES.iter().flat_map(|strategy| [strategy.to_string(), format!("{strategy}-held")]).collect()
}

pub fn file() -> String {
    let stock = ITEMS.map(|(item, units)| format!("{item} = {units}")).join(", ");
    let mut file = format!("[defaults]\nstock = {{ {stock} }}\nlimit_per_buyer = {LIMIT}\npreload = 20\n");
    file += "[strategies.redis_queue]\nticket_ttl = '4s'\ntakeover_after = '1s'\n";
    for sale in sales() {
        let (strategy, hold) = sale.strip_suffix("-held").map_or((&*sale, "off"), |strategy| (strategy, "1500ms"));
        file += &format!("[sales.{sale}]\nstrategy = '{strategy}'\nhold_ttl = '{hold}'\n");
    }
    file
}

pub struct Workload {
    shared: Arc<Shared>,
    clients: JoinSet<()>,
}

struct Shared {
    endpoints: Vec<Endpoint>,
    hangs_up: bool,
    stop: CancellationToken,
}

impl Workload {
    pub fn start(endpoints: Vec<Endpoint>, hangs_up: bool) -> Self {
        let shared = Arc::new(Shared { endpoints, hangs_up, stop: CancellationToken::new() });
        let clients =
            (0..CLIENTS).map(|client| shared.clone().shop_around(Rng::with_seed(seed() * CLIENTS + client))).collect();
        Self { shared, clients }
    }

    /// Waits until this many more orders have been made.
    pub async fn sells(&self, orders: usize) {
        let history = &self.shared.endpoints[0].history;
        let start = history.lock().purchases.len();
        let sold =
            async || history.lock().purchases[start..].iter().filter(|e| e.reply.status == 201).count() >= orders;
        eventually("the sales go on", sold).await;
    }

    /// Lets every client learn its outcome, sells whatever is left, and checks it all.
    pub async fn finish(self, shop: &Shop) {
        self.shared.stop.cancel();
        tokio::time::timeout(Duration::from_secs(60), self.clients.join_all())
            .await
            .expect("a client never got a final reply");
        // Until then, a unit that was cancelled at the last moment may rightly show as sold.
        pause(RETURN_MS as u64).await;
        let sales = sales();
        let items = sales.iter().flat_map(|sale| ITEMS.map(|(item, stock)| self.shared.sell_out(sale, item, stock)));
        let sold_out = tokio::time::timeout(Duration::from_secs(60), join_all(items)).await;
        // The checker comes first, as it can name the cause.
        shop.verify().await;
        sold_out.expect("some units are stranded");
        let orders = shop.orders().await;
        for sale in &sales {
            let confirmed = orders.iter().filter(|order| order.sale == *sale && order.status == "confirmed");
            assert_eq!(
                confirmed.map(|order| order.quantity).sum::<u64>(),
                ITEMS.iter().map(|(_, stock)| stock).sum::<u64>(),
                "{sale}"
            );
            self.shared.check_feed(sale).await;
        }
    }
}

impl Shared {
    fn any(&self, random: &mut Rng) -> &Endpoint {
        &self.endpoints[random.usize(..self.endpoints.len())]
    }

    async fn shop_around(self: Arc<Self>, mut random: Rng) {
        let (sales, mut visits) = (sales(), JoinSet::new());
        while !self.stop.is_cancelled() {
            let mut buy = Buy::new(&sales[random.usize(..sales.len())], format!("buyer-{}", random.u32(..60)));
            buy = buy.item(ITEMS[random.usize(..2)].0).quantity(random.u64(1..=2)).key(random.u64(..));
            buy = if random.bool() { buy.queued() } else { buy };
            let clicks = if random.u8(..5) == 0 { 2 } else { 1 };
            for _ in 0..clicks {
                visits.spawn(self.clone().visit(buy.clone(), random.fork()));
            }
            // A stalled sale or replica holds up only a few visits at a time.
            while visits.len() > 8 {
                visits.join_next().await.unwrap().unwrap();
            }
            pause(random.u64(20..100)).await;
        }
        visits.join_all().await;
    }

    async fn visit(self: Arc<Self>, buy: Buy, mut random: Rng) {
        let order = self.buy(&buy, &mut random).await;
        if !order.has_order() {
            return;
        }
        match (order.json["status"] == "held", random.u8(..8)) {
            (_, 0) => drop(self.buy(&buy, &mut random).await),
            (true, 1..4) => self.settle(&order, "confirm", &mut random).await,
            (true, 4) => self.settle(&order, "give_up", &mut random).await,
            (_, 5) => self.settle(&order, "cancel", &mut random).await,
            _ => {}
        }
    }

    /// Retries until the outcome is known.
    async fn buy(&self, buy: &Buy, random: &mut Rng) -> Reply {
        loop {
            let hangs_up = self.hangs_up && random.bool();
            let patience = if hangs_up { Duration::from_micros(random.u64(200..5000)) } else { Duration::from_secs(8) };
            let endpoint = self.any(random);
            let mut reply = endpoint.record(buy, None, buy.request().patience(patience).send(endpoint.port)).await;
            if reply.status == 202 {
                let location = reply.header("location").to_owned();
                while matches!(reply.outcome(), "queued" | "no_reply" | "outcome_unknown") {
                    pause(50).await;
                    reply = self.any(random).ask_ticket(buy, &location).await;
                }
            }
            match reply.status {
                0 | 429 | 503 => pause(50).await,
                200 | 201 | 409 => return reply,
                _ => panic!("{buy:?} got {}", reply.text),
            }
        }
    }

    async fn settle(&self, order: &Reply, action: &str, random: &mut Rng) {
        loop {
            match self.any(random).settle(order, action).await {
                Reply { status: 0 | 503, .. } => pause(50).await,
                Reply { status: 200 | 409, .. } => return,
                reply => panic!("{action} of {} got {}", order.text, reply.text),
            }
        }
    }

    /// Buys and pays until every unit is confirmed.
    async fn sell_out(&self, sale: &str, item: &str, stock: u64) {
        static BUYERS: AtomicU64 = AtomicU64::new(0);
        let (mut random, mut quantity) = (Rng::with_seed(seed()), LIMIT);
        loop {
            let buy =
                Buy::new(sale, format!("last-{}", BUYERS.fetch_add(1, Relaxed))).item(item).quantity(quantity).key(1);
            let reply = self.buy(&buy, &mut random).await;
            match reply.outcome() {
                "created" | "ok" if reply.json["status"] == "held" => self.settle(&reply, "confirm", &mut random).await,
                "not_enough_stock" => quantity = 1,
                "sold_out" => {
                    let units = &self.any(&mut random).state(sale).await["items"][item];
                    if units["sold"] == stock && units["held"] == 0 {
                        return;
                    }
                    pause(100).await;
                }
                _ => {}
            }
        }
    }

    /// The final rows cannot show an oversell that returns have since hidden; the feed can.
    async fn check_feed(&self, sale: &str) {
        let mut live = std::collections::BTreeMap::<String, i64>::new();
        for event in self.endpoints[0].events(sale).await {
            let (order, kind) = (&event["order"], event["type"].as_str().unwrap());
            let change = order["quantity"].as_i64().unwrap()
                * if kind == "created" { 1 } else { -i64::from(kind != "confirmed") };
            let stock = ITEMS.iter().find(|(item, _)| order["item"] == *item).unwrap().1;
            for (owner, most) in [(&order["item"], stock), (&order["buyer"], LIMIT)] {
                let units = live.entry(owner.to_string()).or_default();
                *units += change;
                assert!((0..=most as i64).contains(units), "{sale}: {owner} had {units} live units at {event}");
            }
        }
    }
}
