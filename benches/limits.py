"""Memory under overload."""

import time
from contextlib import suppress
from threading import Thread

from load import crowd, report
from replica import PLENTY, Replica
from servers import Stack

CAP_MB = 256
BUYERS = 10_000_000


def enforce_cap(replica: Replica) -> None:
    """Does what a container's limit does. `ulimit` would count address space that is never used."""
    with suppress(OSError, IndexError):  # it has ended
        while replica.megabytes("VmHWM") < CAP_MB:
            time.sleep(0.05)
        replica.kill()


def memory(servers: Stack) -> None:
    """peak resident memory of a replica that is killed if it passes 256 MB"""

    def capped(keys: str = f"stock = {PLENTY}") -> Replica:
        replica = Replica(servers, keys)
        Thread(target=enforce_cap, args=[replica], daemon=True).start()
        return replica

    def peak(what: str, replica: Replica) -> None:
        report(what, f"{replica.megabytes('VmHWM'):.0f} MB")
        replica.kill()

    replica = Replica(servers)
    time.sleep(3)
    peak("idle", replica)

    replica = capped()
    lap = crowd(replica.port, replica.path, 10_000, 10)
    peak(f"10,000 connections, {lap.won:,} orders", replica)

    replica = capped()
    with servers.database.frozen():
        lap = crowd(replica.port, replica.path, 10_000, 20)
    peak(f"the same with the database frozen, p99 {lap.p99_ms / 1e3:.1f} s", replica)

    # The limiter notes each buyer, and then refuses the address that they all share.
    for what, keys in (
        ("the rate limiter", f"stock = {PLENTY}\nrate.per_ip = '1/s'"),
        ("a sold-out sale", "stock = 9"),
    ):
        replica, refused = capped(keys), 0
        while refused < BUYERS:
            refused += crowd(replica.port, replica.path, seconds=10).refused
        peak(f"10 million buyers against {what}", replica)
