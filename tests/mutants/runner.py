"""Runs drills against each planted bug, and judges what they report."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from threading import Lock
from typing import Literal

from attrs import asdict, frozen

from tests.mutants.mutant import ROOT, Mutant

SEEDS = 20
LIMIT_SECONDS = 300


@frozen
class Trial:
    """How one drill ended."""

    ending: Literal["passed", "caught", "hang", "error"]
    detail: str = ""


@frozen
class Result:
    """What became of one bug. `bot` and `seed` name the drill that decided it, if one did.

    `unusable` has each (bot, seed) that was passed over because it fails with no bug planted.
    """

    mutant: Mutant
    verdict: Literal["caught", "survived", "hang", "error", "equivalent"]
    detail: str = ""
    bot: str | None = None
    seed: int | None = None
    unusable: tuple[tuple[str, int], ...] = ()


def run_drill(mutant, bot, seed, limit_seconds):
    """One drill in a fresh process, with the bug planted unless `mutant` is None."""
    job = {"mutant": mutant and asdict(mutant), "bot": bot, "seed": seed}
    try:
        process = subprocess.run(
            [sys.executable, "-m", "tests.mutants.planting"],
            input=json.dumps(job),
            capture_output=True,
            text=True,
            cwd=ROOT,
            timeout=limit_seconds,
        )
    except subprocess.TimeoutExpired:
        return Trial("hang", f"the drill did not end in {limit_seconds:g} s")
    if process.returncode:
        last_line = process.stderr.strip().rpartition("\n")[2]
        return Trial("error", last_line or f"exit status {process.returncode}")
    return trial_of(json.loads(process.stdout.splitlines()[-1]))


def trial_of(violation):
    if not violation:
        return Trial("passed")
    return Trial("error" if "the checker itself failed" in violation else "caught", violation)


def hunt(mutants, *, seeds=SEEDS, jobs=None, limit_seconds=LIMIT_SECONDS, run=run_drill):
    """Yield a `Result` for each mutant, in order. Each gets seeds from 0 until a drill fails."""
    baselines, locks = {}, defaultdict(Lock)

    def passes_with_no_bug(bot, seed):
        with locks[bot, seed]:
            if (bot, seed) not in baselines:
                baselines[bot, seed] = run(None, bot, seed, limit_seconds)
        return baselines[bot, seed].ending == "passed"

    def judge(mutant):
        if mutant.equivalent:
            return Result(mutant, "equivalent", mutant.equivalent)
        unusable = []
        for seed, bot in product(range(seeds), mutant.bots):
            trial = run(mutant, bot, seed, limit_seconds)
            if trial.ending == "passed":
                continue
            if passes_with_no_bug(bot, seed):
                return Result(mutant, trial.ending, trial.detail, bot, seed, tuple(unusable))
            unusable.append((bot, seed))
        if len(unusable) == seeds * len(mutant.bots):
            why = "every seed fails with no bug planted"
            return Result(mutant, "error", why, unusable=tuple(unusable))
        return Result(mutant, "survived", unusable=tuple(unusable))

    with ThreadPoolExecutor(jobs or os.cpu_count()) as pool:
        yield from pool.map(judge, mutants)


def score(results):
    counted = [result for result in results if result.verdict != "equivalent"]
    return {"planted": len(counted), "caught": sum(r.verdict == "caught" for r in counted)}
