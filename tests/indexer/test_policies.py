"""The indexer's pure policies: orders' lifecycle, polls, creations and listings."""

from functools import reduce
from math import ceil

import pytest
from attrs import evolve
from hypothesis import example, given
from hypothesis import strategies as st

from botkit.reads import Absent, Found, Unavailable
from bots.indexer.cow.chains import BY_ID
from bots.indexer.cow.params import signed_params
from bots.indexer.cow.polls import PollRefusal, read_poll
from bots.indexer.policies import (
    Answered,
    BookOrder,
    Creation,
    Executed,
    Listing,
    Moment,
    Proven,
    Schedule,
    Tracked,
    Traded,
    Withdrawal,
    creations,
    judge_poll,
    transition,
)
from bots.indexer.policies.lifecycle import FINAL
from bots.indexer.policies.listings import after_page, requested
from bots.indexer.strategies import candidates, facts, lookups, moments, twaps

WINDOW = 1200
CANDIDATE = Tracked(opens_at=0, valid_to=100, due_at=0)
EARLY, LATE = Moment(1, 12), Moment(200, 2400)  # before it expires, and after its window


def after(order, *history):
    return reduce(lambda state, fact: transition(state, fact, WINDOW), history, order)


@given(candidates(), st.lists(facts()), moments())
def test_unavailable_changes_nothing(candidate, history, asked):
    order = after(candidate, *history)
    assert after(order, Answered(Unavailable("down"), asked)) == order


@given(candidates(), st.lists(facts()))
@example(CANDIDATE, [Withdrawal(EARLY, EARLY), Answered(Absent(), EARLY)])
@example(CANDIDATE, [Answered(Absent(), LATE)])
@example(CANDIDATE, [Traded(Proven(5, 7, in_full=True), EARLY.time)])
def test_a_final_status_rests_on_an_answer_that_came_after_its_cause(candidate, history):
    order = after(candidate, *history)
    answers = [
        fact
        for fact in history
        if isinstance(fact, Answered) and not isinstance(fact.lookup, Unavailable)
    ]
    said = {answer.lookup.value.status for answer in answers if isinstance(answer.lookup, Found)}
    if order.status == "cancelled" and "cancelled" not in said:
        assert any(answer.asked.block >= order.withdrawn.block for answer in answers)
    elif order.status == "expired" and "expired" not in said:
        assert any(answer.asked.time > order.valid_to for answer in answers)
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
@example(CANDIDATE, [Answered(Absent(), LATE)])
def test_only_a_final_order_is_ever_left_alone(candidate, history):
    order = after(candidate, *history)
    assert order.due_at is not None or order.status in FINAL


@given(candidates(), moments())
def test_a_final_status_is_rechecked_until_the_window_has_passed(candidate, asked):
    order = after(candidate, Answered(Absent(), asked))
    assert (order.due_at is None) == (asked.time > candidate.valid_to + WINDOW)


@given(twaps(), st.integers(0, 2**32), st.integers(0, 10**6))
def test_any_twap_yields_only_parts_that_exist_a_few_at_a_time(twap, created_at, index):
    first_parts, _ = Schedule(twap, created_at).more(2**33, None, 5)
    assert len(first_parts) == min(5, twap.count)
    parts, rest = Schedule(twap, created_at, index).more(2**33, None, 5)
    assert len(parts) <= 5
    parts += first_parts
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

    waits = [verdict(PollRefusal("PollTryNextBlock"), misses).next_time for misses in (0, 50, 1000)]
    assert waits == [12, 120, 600]
    longest = verdict(PollRefusal(), 1000)
    assert (longest.next_time, longest.next_block) == (86_400, blocks_in_a_day)
    asked = verdict(PollRefusal("PollTryAtBlock", 77), 0)
    assert (asked.next_time, asked.next_block) == (ceil(77 * block_seconds), 77)


def test_a_handler_must_say_twice_that_it_is_over():
    def verdict(misses, last_result):
        never = PollRefusal("PollNever", reason="done")
        return judge_poll(never, misses, Moment(0, 0), BY_ID[1], None, last_result)

    first = verdict(0, "success")
    assert (first.finished, first.next_time) == (False, 12)
    assert verdict(first.misses, first.result).finished


@given(candidates(), st.lists(facts()), st.lists(st.builds(Answered, lookups(), moments())))
def test_logs_that_fill_an_order_outrank_all_that_the_orderbook_says(candidate, history, answers):
    order = after(candidate, *history, Traded(Proven(5, 7, in_full=True), 12), *answers)
    assert (order.status, order.executed.sell, order.executed.buy) == ("fulfilled", 5, 7)


@pytest.mark.parametrize(
    ("sold", "bought", "kind", "in_full"),
    [
        (100, 1, "sell", True),
        (99, 80, "sell", False),
        (90, 50, "buy", True),
        (90, 49, "buy", False),
    ],
)
def test_an_order_is_full_by_the_side_that_it_fixes(sold, bought, kind, in_full):
    assert Proven.of(sold, bought, kind, sell_amount=100, buy_amount=50).in_full is in_full


@given(st.booleans(), st.permutations(["renewed", "verified", "ended"]), st.integers(9, 13))
def test_a_rollback_leaves_a_creation_with_just_the_facts_before_it(polled, order, block):
    def facts_of(creation):
        ended = creation.ended_block, creation.ended_time, creation.ended_by
        return creation.verified_block, ended, creation.poll_at, creation.check_at is None

    steps = {
        "renewed": creations.renewed,
        "verified": creations.verified,
        "ended": lambda creation, at: creations.ended(creation, Moment(at, 12 * at), "removal"),
    }
    states = [creations.begun(Creation("1", "1", 10, 120, 0, 10, runs_until=None if polled else 9))]
    for at, name in enumerate(order, 11):
        states.append(steps[name](states[-1], at))
    rewound = creations.rewound(states[-1], Moment(block, 12 * block))
    if block < 10:
        assert rewound is None
    else:
        assert facts_of(rewound) == facts_of(states[block - 10])
        assert rewound.renewed_block <= block


@given(st.lists(st.integers(0, 1300), min_size=2, max_size=6), st.integers(0, 40))
def test_passes_over_a_growing_listing_miss_nothing_and_read_little_twice(growths, meanwhile):
    listing, shown, seen = Listing("0x"), [], set()

    def post(count):
        numbers = range(len(shown) + count, len(shown), -1)
        shown[:0] = [
            BookOrder(uid=n.to_bytes(56), status="open", executed=Executed()) for n in numbers
        ]

    for growth in growths:
        post(growth)
        wanted, listing, pages = {order.uid for order in shown}, requested(listing, 0), 0
        unseen = len(wanted - seen)
        while listing.retry_at is not None:
            page = shown[listing.offset :][: listing.page_size]
            listing, pages = after_page(listing, listing, page, len(page), 0), pages + 1
            seen |= {order.uid for order in page}
            post(meanwhile)
        assert wanted <= seen
        assert pages <= 3 + unseen // 900


def test_a_request_that_comes_during_a_pass_gets_another():
    asked = requested(Listing("0x"), owed_at=5)
    listing = after_page(requested(asked, owed_at=9), asked, [], 0, now=100)
    assert (listing.retry_at, listing.owed_at) == (100, 5)
    assert after_page(listing, listing, [], 0, now=101).owed_at is None


def test_a_failed_poll_is_no_verdict():
    failed = judge_poll(None, 7, Moment(0, 0), BY_ID[1])
    assert (failed.order, failed.finished) == (None, False)
