"""How the benchmarks measure."""

import os
import re
import statistics
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def one_core():
    """Pin this process and its children to one core, where Pykka's threads are much faster."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(before)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def interleaved(rounds, *contenders):
    """Each contender's median. They take turns, so that a busy moment falls on all alike."""
    turns = [[contender() for contender in contenders] for _ in range(rounds)]
    return [statistics.median(figures) for figures in zip(*turns, strict=True)]


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def mib(process="self", which="VmHWM"):
    """A process's peak memory or, with `VmRSS`, what it has now."""
    return (
        int(re.search(rf"{which}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024
    )
