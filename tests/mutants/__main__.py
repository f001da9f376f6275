"""Plant each listed bug in turn, and count how many the drills catch.

The exit status is 1 if a bug could not be judged, as when a checker fails. Survivors leave it 0.
"""

import json
import runpy
import sys
from argparse import ArgumentParser

from tests.mutants.bugs import MUTANTS
from tests.mutants.runner import LIMIT_SECONDS, SEEDS, hunt, score


def main():
    parser = ArgumentParser(prog="python -m tests.mutants", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print only the score")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="just these bugs")
    parser.add_argument("--seeds", type=int, default=SEEDS, help="for each bug and bot")
    parser.add_argument("--jobs", type=int, help="drills at once (default: one for each core)")
    parser.add_argument("--limit", type=float, default=LIMIT_SECONDS, help="seconds for a drill")
    parser.add_argument("--list", metavar="FILE", help="a Python file with other MUTANTS")
    args = parser.parse_args()
    if args.seeds < 1 or args.limit <= 0 or (args.jobs is not None and args.jobs < 1):
        parser.error("--seeds, --jobs and --limit must be above 0")
    mutants = runpy.run_path(args.list)["MUTANTS"] if args.list else MUTANTS
    if unknown := set(args.only) - {mutant.name for mutant in mutants}:
        parser.error(f"no such bug: {', '.join(sorted(unknown))}")
    mutants = [mutant for mutant in mutants if not args.only or mutant.name in args.only]

    results = []
    for result in hunt(mutants, seeds=args.seeds, jobs=args.jobs, limit_seconds=args.limit):
        results.append(result)
        print(f"{len(results)}/{len(mutants)} {row(result)}", file=sys.stderr)
    print(json.dumps(score(results)) if args.json else "\n".join(report(results)))
    return int(any(result.verdict == "error" for result in results))


def row(result, width=0):
    where = f"{result.bot} seed {result.seed}" if result.bot else ""
    detail = " ".join(result.detail.split())
    return f"{result.mutant.name:{width}}  {result.verdict:10}  {where:15}  {detail}".rstrip()


def report(results):
    width = max((len(result.mutant.name) for result in results), default=0)
    yield from (row(result, width) for result in results if result.verdict != "survived")
    if survivors := [result.mutant for result in results if result.verdict == "survived"]:
        yield "\nSurvivors:"
        yield from (f"{mutant.name:{width}}  {mutant.consequence}" for mutant in survivors)
    if unusable := sorted({drill for result in results for drill in result.unusable}):
        drills = ", ".join(f"{bot} seed {seed}" for bot, seed in unusable)
        yield f"\nPassed over, as they fail with no bug planted: {drills}."
    yield "\nCaught {caught} of {planted}.".format(**score(results))


if __name__ == "__main__":
    sys.exit(main())
