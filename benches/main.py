"""Runs benchmarks against real servers, which share this machine's cores with the load generator."""

import argparse
from collections.abc import Callable

import features
import limits
import race
import recovery
import scale
import traffic
from servers import Stack, stack

BENCHMARKS: dict[str, Callable[[Stack], None]] = {
    benchmark.__name__.replace("_", "-"): benchmark
    for benchmark in (
        race.orders,
        race.sold_out,
        features.strategies,
        features.shop,
        features.ledgers,
        traffic.lone,
        traffic.connections,
        traffic.drop,
        traffic.replicas,
        scale.growth,
        scale.many_sales,
        limits.memory,
        recovery.recovery,
    )
}


def main() -> None:
    listing = "\n".join(f"  {name:13}{benchmark.__doc__}" for name, benchmark in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "benches/run", description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=[*BENCHMARKS, "all"], metavar="NAME", help="one below, or all")
    names: list[str] = parser.parse_args().names
    for name in BENCHMARKS if "all" in names else names:
        print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
        with stack() as servers:
            BENCHMARKS[name](servers)


if __name__ == "__main__":
    main()
