"""Load from wrk, and the comparison of contenders that take turns."""

import secrets
import sys
from collections.abc import Callable, Iterable, Mapping
from statistics import median
from typing import NamedTuple

from replica import Replica
from servers import HERE, Stack, output, program


class Lap(NamedTuple):
    won: int
    refused: int
    seconds: float
    p50_ms: float
    p99_ms: float


def wrk(url: str, connections: int, seconds: int, *arguments: object) -> Lap:
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", HERE / "load.lua"]
    printed = output(program("wrk"), *options, url, "--", *arguments)
    replies, refused, lost, took, p50_ms, p99_ms = map(float, printed.split("RESULT")[1].split())
    if lost:
        sys.exit(f"{url}: {lost:.0f} socket errors")
    return Lap(int(replies - refused), int(refused), took, p50_ms, p99_ms)


def crowd(port: int, path: str, connections: int = 1000, seconds: int = 5, header: str = "") -> Lap:
    """Every request is a new buyer."""
    url = f"http://127.0.0.1:{port}{path}"
    return wrk(url, connections, seconds, "crowd", secrets.token_hex(3), header and header + "\r\n")


def post(path: str, header: str, body: str = "") -> str:
    # LuaJIT hashes a string by a few bytes near its middle. If those never differ, wrk takes hours to load them.
    headers = f"X-Request-Id: {secrets.token_hex(16)}\r\nHost: shop\r\n{header}\r\nContent-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}"


def replay(servers: Stack, port: int, requests: Iterable[str], connections: int = 1000) -> Lap:
    """Sends each request once."""
    file = servers.folder / f"{port}.requests"
    file.write_bytes("\0".join(requests).encode())
    return wrk(f"http://127.0.0.1:{port}/", connections, 300, "replay", file, connections)


def committed(replica: Replica, lap: Lap) -> Lap:
    """Kills the replica, and lets the lap count only if every yes is in the ledger."""
    replica.kill()
    if (stored := replica.stored()) < lap.won:
        sys.exit(f"{lap.won} replies said yes, and {stored} orders are stored")
    return lap


def sell(replica: Replica, connections: int = 1000, header: str = "") -> Lap:
    return committed(replica, crowd(replica.port, replica.path, connections, header=header))


def compare(contenders: Mapping[str, Callable[[], Lap]], rounds: int = 3, refusals: bool = False) -> None:
    """Prints each one's medians, and its rate as a multiple of the first one's."""
    laps = zip(*([run() for run in contenders.values()] for _ in range(rounds)))
    first = 0.0
    for name, own in zip(contenders, laps):
        rate = median((lap.refused if refusals else lap.won) / lap.seconds for lap in own)
        first = first or rate
        p50, p99 = median(lap.p50_ms for lap in own), median(lap.p99_ms for lap in own)
        report(name, f"{rate:7.0f}/s  {rate / first:5.2f}x   p50 {p50:7.2f} ms   p99 {p99:7.2f} ms")


def report(what: str, figure: str) -> None:
    print(f"  {what:46}{figure}", flush=True)
