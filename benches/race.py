"""flashgate against the usual designs, as peers/ implements them."""

import sys
import time
from functools import partial

from load import Lap, compare, crowd, sell
from replica import PLENTY, Replica
from servers import HERE, Process, Stack, free_port, output, program

ROUNDS = 5


def start_peers(servers: Stack) -> int:
    """Starts nginx and PHP-FPM, and returns nginx's port."""
    port, fpm_port, peers = free_port(), free_port(), HERE / "peers"
    ports = {"PORT": port, "FPM_PORT": fpm_port, "REDIS_PORT": servers.redis.port, "MYSQL_PORT": servers.database.port}
    for name in ("nginx.conf", "php-fpm.conf"):
        text = (peers / name).read_text()
        for key, value in {**ports, "PEERS": peers, "FOLDER": servers.folder}.items():
            text = text.replace(f"@{key}@", str(value))
        (servers.folder / name).write_text(text)
    servers.database.sql((peers / "schema.sql").read_text())
    Process(servers, [program("php-fpm8.2"), "-F", "-R", "-y", servers.folder / "php-fpm.conf"], fpm_port)
    Process(servers, [program("nginx"), "-e", "stderr", "-c", servers.folder / "nginx.conf"], port)
    return port


def peer_lap(servers: Stack, port: int, peer: str, stock: int) -> Lap:
    output(program("redis-cli"), "-p", servers.redis.port, text=f"FLUSHALL\nSET peer:stock {stock}")
    servers.database.sql(f"UPDATE peer_goods SET stock = {stock}")
    lap = crowd(port, f"/{peer}")
    time.sleep(1)  # the peer's backlog drains
    return lap


def orders(servers: Stack) -> None:
    """orders per second on one hot sale, against the peers"""
    port = start_peers(servers)
    peers = {p: partial(peer_lap, servers, port, p, PLENTY) for p in ("nginx-redis", "php-redis-mysql", "php-row-lock")}
    compare({**peers, "flashgate": lambda: sell(Replica(servers))}, ROUNDS)


def sold_out(servers: Stack) -> None:
    """sold-out replies per second, against the peers"""

    def own_lap() -> Lap:
        replica = Replica(servers, "stock = 1000")
        crowd(replica.port, replica.path, 50, 1)
        lap = crowd(replica.port, replica.path)
        if lap.won or replica.metric('outcome="sold_out"') < lap.refused or replica.stored() != 1000:
            sys.exit("the sale was not sold out")
        replica.kill()
        return lap

    port = start_peers(servers)
    peers = {p: partial(peer_lap, servers, port, p, 0) for p in ("nginx-static", "nginx-redis", "php-redis-mysql")}
    compare({**peers, "flashgate": own_lap}, ROUNDS, refusals=True)
