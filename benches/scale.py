"""Whether anything grows faster than its job."""

import random
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from load import compare, crowd, post, replay, report
from replica import PLENTY, Replica, ask, new_name, orders_path
from servers import Database, Stack, seconds_until


def milliseconds(work: Callable[[], object], times: int = 21) -> str:
    def once() -> float:
        started = time.monotonic()
        work()
        return time.monotonic() - started

    return f"{median(once() for _ in range(times)) * 1e3:.1f} ms"


def growth(servers: Stack) -> None:
    """a sale with 300,000 orders and one with 3 million, each on a database of its own"""
    sales = {}
    for size in (300_000, 3_000_000):
        stores = f"database.url = '{Database(servers).url}'\nredis.url = '{servers.redis_url}'"
        replica = sales[f"{size:,}"] = Replica(servers, stores=stores)
        while replica.state()["sold"] < size:
            crowd(replica.port, replica.path, seconds=1)
    compare({f"orders after {size}": partial(crowd, r.port, r.path, seconds=1) for size, r in sales.items()})
    for replica in sales.values():
        time_the_rest(replica)


def time_the_rest(replica: Replica) -> None:
    def is_refused_on_the_spot() -> bool:
        batches = replica.metric("batch_size_count")
        return replica.buy() == 409 and replica.metric("batch_size_count") == batches

    ask(replica.port, "POST", replica.path)
    orders = replica.admin("POST", "pause")["sold"]
    replica.kill()
    replica.start()
    report(f"{orders:,} orders: start-up", f"{replica.start_seconds * 1e3:.0f} ms")
    before, took = replica.megabytes(), seconds_until(is_refused_on_the_spot)
    report("  loading the closed view", f"{took:.2f} s, {replica.megabytes() - before:.0f} MB")
    report("  a buyer's orders", milliseconds(lambda: ask(replica.port, "GET", replica.path)))
    report("  1,000 events", milliseconds(lambda: replica.admin("GET", f"events?after={random.randrange(orders)}")))
    report("  audit", milliseconds(lambda: replica.command("audit"), 1))
    report("  purge", milliseconds(lambda: replica.command("purge", replica.sale, "--yes"), 1))
    replica.kill()


def many_sales(servers: Stack) -> None:
    """100, 1,000 and 10,000 sales in one file"""
    for count in (100, 1000, 10_000):
        time_sales(servers, count)


def time_sales(servers: Stack, count: int) -> None:
    names, database = [new_name() for _ in range(count)], Database(servers)
    tables = "".join(f"[sales.{name}]\nstock = {PLENTY}\n" for name in names)
    stores = f"database.url = '{database.url}'\nredis.url = '{servers.redis_url}'"
    replica = Replica(servers, f"stock = 1\n{tables}", stores=stores)
    first_start = replica.start_seconds
    replica.kill()
    replica.start()
    report(f"{count:,} sales: first and later start-up", f"{first_start:.2f} s, {replica.start_seconds:.2f} s")
    time.sleep(3)
    before = replica.cpu_seconds(), database.cpu_seconds()
    time.sleep(10)
    own, theirs = (replica.cpu_seconds() - before[0]) / 10, (database.cpu_seconds() - before[1]) / 10
    report("  idle", f"{replica.megabytes():.0f} MB, {own:.1%} of a core, and {theirs:.1%} in the database")
    replica.file.write_text(replica.file.read_text().replace("stock = 1\n", "stock = 2\n"))
    report("  an edit is in force after", f"{seconds_until(lambda: replica.state()['stock'] == 2):.2f} s")
    report("  /metrics", milliseconds(lambda: ask(replica.admin_port, "GET", "/metrics"), 5))
    requests = [post(orders_path(random.choice(names)), f"Buyer-Id: {new_name()}") for _ in range(30_000)]
    compare({"  orders, spread over them all": partial(replay, servers, replica.port, requests)}, rounds=1)
    replica.kill()
    database.kill()
