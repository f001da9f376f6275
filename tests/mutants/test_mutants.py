"""The list of planted bugs still fits the code, and its runner counts only true catches."""

import pytest
from attrs import evolve

from tests.mutants import MUTANTS, hunt
from tests.mutants.runner import Trial, run_drill, score, trial_of

BUG = evolve(MUTANTS[0], bots=("quoter",))
PASSED, CAUGHT = Trial("passed"), Trial("caught", "offers are live")


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_each_bug_changes_one_line_that_is_still_there_and_compiles(mutant):
    lines = zip(mutant.old.split("\n"), mutant.new.split("\n"), strict=True)
    assert sum(old != new for old, new in lines) == 1
    mutant.compiled()


def test_each_bug_has_a_name_of_its_own():
    assert len({mutant.name for mutant in MUTANTS}) == len(MUTANTS)


def test_a_seed_that_fails_with_no_bug_catches_nothing_and_is_checked_once():
    baselines = []

    def run(mutant, bot, seed, limit_seconds):
        if mutant:
            return PASSED if seed == 0 else CAUGHT
        baselines.append(seed)
        return CAUGHT if seed == 1 else PASSED

    for result in hunt([BUG] * 4, jobs=4, run=run):
        assert (result.verdict, result.seed, result.unusable) == ("caught", 2, (("quoter", 1),))
    assert baselines == [1, 2]


@pytest.mark.parametrize(
    ("trial", "verdict"),
    [
        (trial_of(None), "survived"),
        (trial_of("the checker itself failed: KeyError()"), "error"),
        (Trial("hang"), "hang"),
    ],
)
def test_only_a_violation_is_a_catch(trial, verdict):
    mutants = [BUG, evolve(BUG, equivalent="nothing reads it")]
    results = list(hunt(mutants, run=lambda mutant, *_: trial if mutant else PASSED))
    assert [result.verdict for result in results] == [verdict, "equivalent"]
    assert score(results) == {"planted": 1, "caught": 0}


def test_a_planted_module_that_does_not_import_is_an_error():
    broken = evolve(BUG, file="botkit/actors/worker.py", old="GRACE_SECONDS = 2", new="1 / 0")
    assert run_drill(broken, "quoter", 0, 120) == Trial(
        "error", "ZeroDivisionError: division by zero"
    )


def test_a_drill_that_outlasts_its_limit_is_a_hang():
    assert run_drill(None, "quoter", 0, 0.001).ending == "hang"


def test_the_drills_catch_a_few_of_them():
    names = (
        "supervisor-cleans-up-only-once",
        "cancel-waits-for-a-head",
        "canceller-skips-settle",
    )
    some = [mutant for mutant in MUTANTS if mutant.name in names]
    assert [result.verdict for result in hunt(some, jobs=1)] == ["caught"] * 3
