"""Other shapes of traffic than one hot sale with 1,000 connections."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from load import Lap, committed, compare, crowd, post, replay, sell
from replica import PLENTY, Replica, new_name
from servers import HERE, Stack, output, program


def lone(servers: Stack) -> None:
    """one purchase at a time, against the same transaction sent straight to the database"""

    def direct() -> Lap:
        replica = Replica(servers)
        replica.kill()
        count, *figures = output(program("php"), HERE / "direct.php", servers.database.port, replica.sale).split()
        servers.database.sql(f"DELETE FROM flashgate_sales WHERE name = '{replica.sale}'")
        return Lap(int(count), 0, *map(float, figures))

    def through(strategy: str) -> Lap:
        return sell(Replica(servers, f"stock = {PLENTY}\nstrategy = '{strategy}'"), 1)

    compare({"straight": direct, **{s: partial(through, s) for s in ("redis_counter", "group_commit")}}, rounds=5)


def connections(servers: Stack) -> None:
    """orders per second over few and many connections"""

    def lap(count: int, header: str = "") -> Lap:
        return sell(Replica(servers), count, header)

    contenders = {f"{count} connections": partial(lap, count) for count in (1000, 16, 256, 5000)}
    compare({**contenders, "256, a new one for each request": partial(lap, 256, "Connection: close")})


def drop(servers: Stack) -> None:
    """replies per second to 100,000 buyers of 8 items, a fifth of whom click twice"""
    chance = random.Random(1)
    clicks = []
    for place in range(100_000):
        buyer, item = f"{chance.getrandbits(64):x}", chance.randrange(8)
        clicks += [(place + delay, buyer, item) for delay in (0, chance.randrange(2000))[: 2 - (place % 5 > 0)]]

    def lap(stock: list[int], sold: int, keys: str = "") -> Lap:
        items = ", ".join(f"{item} = {units}" for item, units in enumerate(stock))
        replica = Replica(servers, f"stock = {{ {items} }}\n{keys}")
        requests = (post(replica.path, f"Buyer-Id: {b}", f'{{"item":"{item}"}}') for _, b, item in sorted(clicks))
        result = replay(servers, replica.port, requests)
        if (result.won, replica.state()["sold"], replica.metric('outcome="unavailable"')) != (sold, sold, 0):
            sys.exit(f"{result}: expected {sold} orders, and no 503")
        replica.kill()
        return result._replace(won=result.won + result.refused)

    others = len({buyer for _, buyer, item in clicks if item > 0})
    one_gone, no_redis = partial(lap, [125] + [PLENTY] * 7, others + 125), "strategy = 'group_commit'"
    compare(
        {
            "1,000 units": partial(lap, [125] * 8, 1000),
            "1,000 units, without Redis": partial(lap, [125] * 8, 1000, no_redis),
            "one item sells out, the rest sell on": one_gone,
            "the same, without Redis": partial(one_gone, no_redis),
            "before the start": partial(lap, [125] * 8, 0, "starts_at = 2100-01-01T00:00:00Z"),
        }
    )


def replicas(servers: Stack) -> None:
    """orders per second on one sale, with 1,000 connections spread over the replicas"""

    def lap(count: int, strategy: str) -> Lap:
        sale = new_name()
        fleet = [Replica(servers, f"stock = {PLENTY}\nstrategy = '{strategy}'", sale) for _ in range(count)]
        with ThreadPoolExecutor(count) as threads:
            laps = list(threads.map(lambda replica: crowd(replica.port, replica.path, 1000 // count), fleet))
        for replica in fleet:
            replica.kill()
        slowest = max(laps, key=lambda own: own.p99_ms)
        return committed(fleet[0], slowest._replace(won=sum(own.won for own in laps)))

    names = ("redis_counter", "group_commit")
    compare({f"{count} with {name}": partial(lap, count, name) for name in names for count in (1, 3, 10)})
