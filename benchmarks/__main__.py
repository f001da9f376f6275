"""Runs the benchmarks, and prints each figure beside its target."""

import argparse
import json
import os
import platform

from benchmarks import actors, api, chain, drills, indexer, indexer_idle, quoter, requote, trees
from botkit.ops import table

TARGETS = {
    "tell_vs_pykka": (">=", 2.2),
    "ask_vs_pykka": (">=", 1.1),
    "kib_per_actor": ("<=", 10),
    "tree10_vs_sdk": (">=", 10),
    "tree256_vs_sdk": (">=", 50),
    "rpc_calls_per_cycle": ("<=", 5),
    "sends20_blocks": ("<=", 2),
    "fill_to_requote_s": ("<=", 1.5),
    "backfill_calls": ("<=", 100),
    "backfill_logs_per_cpu_s": (">=", 30_000),
    "idle_calls_mainnet": ("<=", 2500),
    "idle_calls_arbitrum": ("<=", 7500),
    "api_requests_per_cpu_s": (">=", 400),
    "drill_seed_cpu_s": ("<=", 4),
    "index_events_per_s": (">=", 1000),
    "index_peak_mib": ("<=", 150),
    "index_cost_at_10x": ("<=", 11),
    "drill_day_s": ("<=", 60),
    "halt_to_broadcast_ms": ("<=", 50),
    "help_vs_import_trio": ("<=", 2),
    "query_cost_at_10x": ("<=", 2),
}
GROUPS = {
    "actors": actors,
    "api": api,
    "chain": chain,
    "drills": drills,
    "trees": trees,
    "quoter": quoter,
    "requote": requote,
    "indexer": indexer,
    "indexer_idle": indexer_idle,
}


def row(key, value):
    sign, target = TARGETS.get(key, ("", None))
    met = sign and (value >= target if sign == ">=" else value <= target)
    return (
        key,
        value,
        f"{sign} {target}" if sign else "",
        "" if not sign else "met" if met else "MISSED",
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--only", choices=GROUPS, action="append", help="run just this group")
    parser.add_argument("--json", action="store_true", help="print one object")
    parser.add_argument("--tiny", action="store_true", help="only see that each still runs")
    parser.add_argument(
        "--long", action="store_true", help="20,000 TWAPs and a simulated week instead"
    )
    args = parser.parse_args()
    figures = {}
    for module in (GROUPS[name] for name in args.only or GROUPS):
        if not args.long:
            figures |= module.measure(tiny=args.tiny)
        elif hasattr(module, "measure_long"):
            figures |= module.measure_long(tiny=args.tiny)
    figures = {
        key: round(value, 2) if isinstance(value, float) else value
        for key, value in figures.items()
    }
    if args.json:
        print(json.dumps(figures))
    else:
        print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
        print(*table([row(*pair) for pair in figures.items()], right=[1]), sep="\n")


if __name__ == "__main__":
    main()
