"""What one seed of each bot's default drill costs."""

import multiprocessing
import statistics
import time
from pkgutil import resolve_name

from attrs import evolve

from botkit import muted
from botkit.testing import drill
from bots.indexer.cli import bot as indexer
from bots.quoter.cli import bot as quoter

_BOTS = {"quoter": quoter, "indexer": indexer}


def cpu_seconds(name, seed, tiny):
    """None for a seed that fails, since that ends it early."""
    scenario = resolve_name(_BOTS[name].sandbox).scenarios["mixed"]
    began = time.process_time()
    with muted(lambda: True):
        report = drill(_BOTS[name], seed, evolve(scenario, seconds=1) if tiny else scenario)
    return None if report.violation else time.process_time() - began


def measure(tiny):
    means, failed = {}, 0
    with multiprocessing.get_context("spawn").Pool(1 if tiny else None) as pool:
        for name in _BOTS:
            jobs = [(name, seed, tiny) for seed in range(1 if tiny else 20)]
            costs = pool.starmap(cpu_seconds, jobs, chunksize=1)
            means[f"{name}_seed_cpu_s"] = statistics.mean(filter(None, costs))
            failed += costs.count(None)
    return {"drill_seed_cpu_s": max(means.values()), **means, "drill_seeds_failed": failed}
