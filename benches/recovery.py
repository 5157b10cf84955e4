"""How long buyers wait around a fault."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from load import crowd, report
from replica import PLENTY, Replica, ask
from servers import Process, Stack, seconds_until


def until_sold(replica: Replica) -> float:
    return seconds_until(lambda: replica.buy() == 201)


def while_frozen(frozen: Process, replica: Replica) -> float:
    time.sleep(0.05)
    with frozen.frozen():
        return until_sold(replica)


def recovery(servers: Stack) -> None:
    """the time from a fault to the next order, the worst of five tries"""

    def worst(what: str, tries: list[float]) -> None:
        report(what, f"{max(tries):.2f} s")

    def with_frozen_rival(strategy: str) -> float:
        keys = f"stock = {PLENTY}\nstrategy = '{strategy}'"
        replica = Replica(servers, keys)
        rival = Replica(servers, keys, replica.sale)
        with ThreadPoolExecutor() as threads:
            # A replica with no competition sends each transaction whole, and cannot be caught halfway.
            for competitor in (replica, rival):
                threads.submit(crowd, competitor.port, competitor.path, 100, 8)
            wait = next((wait for wait in (while_frozen(rival, replica) for _ in range(50)) if wait > 0.5), None)
        replica.kill()
        rival.kill()
        return wait or sys.exit("the replica was never caught with a lock")

    worst("a replica freezes with the row lock", [with_frozen_rival("redis_counter") for _ in range(5)])
    worst("a replica freezes with a Redis lock", [with_frozen_rival("redis_lock") for _ in range(5)])

    replica = Replica(servers)
    silent, killed, back, restarted = [], [], [], []
    for _ in range(5):
        silent.append(while_frozen(servers.redis, replica))
        seconds_until(lambda: replica.metric("breaker_open{") == 0)
        servers.redis.kill()
        killed.append(until_sold(replica))
        servers.redis.start()
        back.append(seconds_until(lambda: replica.metric("breaker_open{") == 0))
        servers.database.kill()
        servers.database.start()
        restarted.append(until_sold(replica))
    worst("Redis falls silent", silent)
    worst("Redis is killed", killed)
    worst("Redis is in use again after its return", back)
    worst("the database listens again after a crash", restarted)

    def resale() -> float:
        seller = Replica(servers, "stock = 1")
        other = Replica(servers, "stock = 1", seller.sale)
        order = json.loads(ask(seller.port, "POST", seller.path)[1])
        crowd(other.port, other.path, 10, 1)
        seller.admin("POST", f"orders/{order['id']}/cancel")
        wait = until_sold(other)
        seller.kill()
        other.kill()
        return wait

    worst("a cancelled unit sells at another replica", [resale() for _ in range(5)])
