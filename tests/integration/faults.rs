//! Three replicas sell by every strategy at once, with holds and without, while something breaks.
//! Each scenario ends by selling whatever is left and checking every reply against the database.

mod database;
mod redis;
mod replicas;

use crate::support::{
    database::Database,
    proxy::Proxy,
    workload::{self, Workload},
    *,
};

/// Enough orders that every sale is likely to have had some.
const SOME: usize = 80;

struct Scene {
    workload: Workload,
    replicas: [Replica; 3],
    /// The first replica reaches the database through this.
    to_database: Proxy,
    /// The first replica reaches Redis through this.
    to_redis: Proxy,
    shop: Shop,
}

impl Scene {
    async fn start() -> Self {
        Self::with(Shop::open(Stores::DatabaseAndRedis, &workload::file()).await, false, |_, _| {}).await
    }

    async fn with(shop: Shop, hangs_up: bool, adjust: impl Fn(usize, &mut std::process::Command)) -> Self {
        let (to_database, to_redis) =
            (Proxy::to(shop.database().process.port).await, Proxy::to(shop.redis().port()).await);
        let mut replicas = [0, 1, 2].map(|number| {
            shop.spawn(|serve| {
                if number == 0 {
                    serve.env("FLASHGATE_DATABASE__URL", Database::url_through(to_database.port));
                    serve.env("FLASHGATE_REDIS__URL", format!("redis://127.0.0.1:{}", to_redis.port));
                }
                adjust(number, serve);
                serve
            })
        });
        for replica in &mut replicas {
            replica.process.listening().await;
        }
        let workload = Workload::start(replicas.iter().map(|replica| replica.endpoint.clone()).collect(), hangs_up);
        workload.sells(SOME).await;
        Self { workload, replicas, to_database, to_redis, shop }
    }

    async fn sells(&self) {
        self.workload.sells(SOME).await;
    }

    async fn breakers_open(&self, open: bool) {
        for replica in &self.replicas {
            replica.metric_becomes("redis_breaker_open{link=\"main\"}", f64::from(u8::from(open))).await;
        }
    }

    async fn finish(self) {
        self.sells().await;
        self.breakers_open(false).await;
        self.workload.finish(&self.shop).await;
    }
}
