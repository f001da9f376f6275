from functools import reduce
from math import ceil

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from botkit.reads import Absent, Found, Unavailable
from bots.indexer.cow.chains import BY_ID
from bots.indexer.cow.params import signed_params
from bots.indexer.cow.polls import Refusal, read_poll
from bots.indexer.policies import (
    Answered,
    BookOrder,
    Executed,
    Moment,
    Schedule,
    Traded,
    Withdrawal,
    judge_poll,
    transition,
)
from bots.indexer.policies.lifecycle import FINAL
from bots.indexer.strategies import candidates, facts, moments, twaps

WINDOW = 1200


def after(order, *history):
    return reduce(lambda state, fact: transition(state, fact, WINDOW), history, order)


@given(candidates(), st.lists(facts()), moments())
def test_unavailable_changes_nothing(candidate, history, asked):
    order = after(candidate, *history)
    assert after(order, Answered(Unavailable("down"), asked)) == order


@given(candidates(), st.lists(facts()))
def test_a_final_status_rests_on_an_answer_that_came_after_its_cause(candidate, history):
    order = after(candidate, *history)
    answers = [
        f for f in history if isinstance(f, Answered) and not isinstance(f.lookup, Unavailable)
    ]
    said = {each.lookup.value.status for each in answers if isinstance(each.lookup, Found)}
    if order.status == "cancelled" and "cancelled" not in said:
        assert any(each.asked.block >= order.withdrawn.block for each in answers)
    elif order.status == "expired" and "expired" not in said:
        assert any(each.asked.time > order.valid_to for each in answers)
    elif order.status == "fulfilled" and "fulfilled" not in said:
        assert order.proven.in_full
    else:
        assert order.status in (None, "open", *said)


@given(candidates(), st.lists(facts()), moments(), moments(), moments())
def test_a_fill_outranks_a_removal_an_expiry_and_a_later_absence(candidate, history, a, b, c):
    filled = Found(BookOrder(uid=b"", status="fulfilled", executed=Executed(1, 2, 3)))
    history = [fact for fact in history if not isinstance(fact, Traded)]
    order = after(candidate, *history, Answered(filled, a), Withdrawal(b, b), Answered(Absent(), c))
    assert (order.status, order.executed) == ("fulfilled", Executed(1, 2, 3))


@given(candidates(), st.lists(facts()))
def test_only_a_final_order_is_ever_left_alone(candidate, history):
    order = after(candidate, *history)
    assert order.due_at is not None or order.status in FINAL


@given(candidates(), moments())
def test_a_final_status_is_rechecked_until_the_window_has_passed(candidate, asked):
    order = after(candidate, Answered(Absent(), asked))
    assert (order.due_at is None) == (asked.time > candidate.valid_to + WINDOW)


@given(twaps(), st.integers(0, 2**32), st.integers(0, 10**6))
def test_any_twap_yields_only_parts_that_exist_a_few_at_a_time(twap, created_at, index):
    parts, rest = Schedule(twap, created_at, index).more(2**33, None, 5)
    assert len(parts) <= 5
    assert all(part.opens_at <= part.order.valid_to < 2**32 for part in parts)
    assert rest.next_index <= max(index, twap.count)


@given(st.binary(max_size=600), st.booleans())
def test_no_bytes_from_a_handler_or_a_signer_raise(data, succeeded):
    for prefix in (b"", bytes.fromhex("7e334637"), bytes.fromhex("5fd7e97d")):
        verdict = judge_poll(read_poll(succeeded, prefix + data), 0, Moment(1, 1), BY_ID[1])
        assert "\0" not in verdict.result
        assert signed_params(prefix + data) is None or len(data) > 400


@pytest.mark.parametrize(("block_seconds", "blocks_in_a_day"), [(12, 7200), (0.2, 432_000)])
def test_a_generator_that_keeps_refusing_backs_off_in_seconds(block_seconds, blocks_in_a_day):
    def verdict(outcome, misses):
        chain = evolve(BY_ID[1], block_seconds=block_seconds)
        return judge_poll(outcome, misses, Moment(0, 0), chain)

    waits = [verdict(Refusal("PollTryNextBlock"), misses).next_time for misses in (0, 50, 1000)]
    assert waits == [12, 120, 600]
    longest = verdict(Refusal(), 1000)
    assert (longest.next_time, longest.next_block) == (86_400, blocks_in_a_day)
    asked = verdict(Refusal("PollTryAtBlock", 77), 0)
    assert (asked.next_time, asked.next_block) == (ceil(77 * block_seconds), 77)


def test_a_failed_poll_is_no_verdict():
    failed = judge_poll(None, 7, Moment(0, 0), BY_ID[1])
    assert (failed.order, failed.finished) == (None, False)
