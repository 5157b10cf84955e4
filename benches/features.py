"""What each strategy, feature and ledger costs."""

import base64
import hmac
import json
import secrets
import sys
import time
from functools import partial
from statistics import median

from load import Lap, committed, compare, crowd, post, replay, report, sell
from replica import ADMIN_TOKEN, PLENTY, Replica, new_name
from servers import HERE, Database, Stack, seconds_until

ORDERS = 200_000
JWT_SECRET = secrets.token_hex(32)
HELD = f"stock = {PLENTY}\nhold_ttl = '10m'"


def strategies(servers: Stack) -> None:
    """orders per second by each strategy"""

    def lap(strategy: str, header: str = "") -> Lap:
        replica = Replica(servers, f"stock = {PLENTY}\nstrategy = '{strategy}'")
        started = time.monotonic()
        result = crowd(replica.port, replica.path, header=header)
        # A ticket counts once its order is committed.
        seconds_until(lambda: replica.state()["sold"] >= result.won)
        return committed(replica, result._replace(seconds=time.monotonic() - started))

    names = ("redis_counter", "redis_list", "redis_watch", "redis_lock", "redlock", "group_commit", "row_lock")
    queue = partial(lap, "redis_queue", "Prefer: respond-async")
    compare({**{name: partial(lap, name) for name in names}, "redis_queue": queue}, rounds=5)


def token(buyer: str) -> str:
    def encode(part: bytes) -> str:
        return base64.urlsafe_b64encode(part).decode().rstrip("=")

    parts = ({"alg": "HS256", "typ": "JWT"}, {"sub": buyer, "exp": int(time.time()) + 3600})
    signed = ".".join(encode(json.dumps(part).encode()) for part in parts)
    return f"{signed}.{encode(hmac.digest(JWT_SECRET.encode(), signed.encode(), 'sha256'))}"


def shop(servers: Stack) -> None:
    """holds, tokens, confirms, expiry and the feed"""
    buyers = [secrets.token_hex(10) for _ in range(ORDERS)]
    named, signed = [f"Buyer-Id: {b}" for b in buyers], [f"Authorization: Bearer {token(b)}" for b in buyers]

    def buy(replica: Replica, headers: list[str]) -> Lap:
        return replay(servers, replica.port, (post(replica.path, header) for header in headers))

    def purchases(keys: str, headers: list[str]) -> Lap:
        replica = Replica(servers, keys)
        return committed(replica, buy(replica, headers))

    def confirms() -> Lap:
        replica = Replica(servers, HELD)
        buy(replica, named)
        ids = servers.database.sql(f"SELECT id FROM flashgate_orders WHERE sale = '{replica.sale}' ORDER BY RAND()")
        requests = (post(f"{replica.path}/{order}/confirm", f"Authorization: Bearer {ADMIN_TOKEN}") for order in ids)
        lap = replay(servers, replica.admin_port, requests)
        return committed(replica, lap) if replica.state()["held"] == 0 else sys.exit("some holds are left")

    def feed() -> Lap:
        replica = Replica(servers)
        buy(replica, named)
        after, pages = 0, []
        while after < ORDERS:
            started = time.monotonic()
            after = replica.admin("GET", f"events?after={after}")["events"][-1]["seq"]
            pages.append(time.monotonic() - started)
        return committed(replica, Lap(after, 0, sum(pages), median(pages) * 1e3, max(pages) * 1e3))

    with_jwt = f"stock = {PLENTY}\nhold_ttl = 'off'\n[auth.jwt]\nsecret = '{JWT_SECRET}'"
    compare(
        {
            "plain purchases": partial(purchases, f"stock = {PLENTY}", named),
            "with holds": partial(purchases, HELD, named),
            "with HS256 tokens": partial(purchases, with_jwt, signed),
            "confirms, in random order": confirms,
            "events, by one reader": feed,
        },
        rounds=5,
    )

    # With no replica up, the holds all fall due together.
    replica = Replica(servers, "stock = 100_000\nhold_ttl = '8s'")
    buy(replica, named[:100_000])
    replica.kill()
    time.sleep(8)
    replica.start()
    started = time.monotonic()
    waits: list[float] = []
    while replica.state()["held"] > len(waits):
        waits.append(seconds_until(lambda: replica.buy() == 201))
    report("100,000 holds are back on sale in", f"{time.monotonic() - started:.1f} s")
    report("purchases meanwhile, and the slowest", f"{len(waits)}, {max(waits):.2f} s")


def ledgers(servers: Stack) -> None:
    """orders per second on MariaDB, MySQL (from tests/install-tools) and SQLite"""
    mysqld = HERE.parent / "target/tools/conda/bin/mysqld"
    mysql = Database(servers, mysqld if mysqld.exists() else sys.exit("run tests/install-tools first"))
    on_mysql = f"database.url = '{mysql.url}'\nredis.url = '{servers.redis_url}'"
    compare(
        {
            "MariaDB": lambda: sell(Replica(servers)),
            "MySQL, with its binary log": lambda: sell(Replica(servers, stores=on_mysql)),
            "SQLite": lambda: sell(Replica(servers, stores=f"database.path = '{new_name()}.db'")),
        }
    )
