"""What the quoter must bring about in time, whatever it says."""

from collections.abc import Callable, Iterator

from botkit import now
from botkit.abi import short
from botkit.testing import Deadline, Tx
from bots.quoter.midnight.market import Market
from bots.quoter.sandbox.audit.case import Case
from bots.quoter.sandbox.audit.controls import (
    breaker_binds,
    gas_budget_excuses,
    has_unaccepted_loss,
    refill_due_at,
)
from bots.quoter.sandbox.audit.evidence import SeenTree
from bots.quoter.sandbox.audit.offers import is_outdated, is_oversold, unquoted, unsoundness
from bots.quoter.sandbox.audit.prices import is_mispriced, strangers
from bots.quoter.sandbox.audit.spending import is_ordinary

CANCEL_SECONDS = 45
OUTBID_SECONDS = 150  # when the cancel must be bid up, or can go only through the fallback
NOTICE_SECONDS = 40  # beyond a cycle: three attempts at a read, each of which may hang for 10 s
_REUSE_SECONDS = 60  # for which a listing, a reference rate or a node's head may be trusted
_CANCEL_BLOCKS = 5  # on a slow chain, as it may have to outbid a transaction of its own
_OUTBID_BLOCKS = 20
_ANSWER_SECONDS = 10  # beyond its poll and two blocks, to have a filled ladder cancelled
_FAIR_SECONDS = 150  # a fill must be answered quickly only after this long with no fault
_AMPLE_BID_TIMES = 4  # the base fee
_SETTLED_SECONDS = 5
_REQUOTE_SECONDS = 180
_STOP_SECONDS = 25
_HANG_SECONDS = 120


def deadlines(case: Case) -> Iterator[Deadline]:
    yield from _of_the_process(case)
    yield from _of_outages(case)
    yield from _of_halts(case)
    yield from _of_transactions(case)
    yield from _of_live_offers(case)
    for market in case.markets:
        yield from _of_one_market(case, market)


def _cancel_seconds(case: Case) -> float:
    return CANCEL_SECONDS + _CANCEL_BLOCKS * case.slow_block_seconds


def _outbid_seconds(case: Case) -> float:
    return OUTBID_SECONDS + _OUTBID_BLOCKS * case.slow_block_seconds


def _can_send(case: Case) -> bool:
    """Whether it is running, with a disk to write to, and no crash of the drill's holds it back."""
    process, faults = case.process, case.sandbox.faults
    return process.alive and not process.disk_is_full and faults.seconds_since("crash") > 1


def _can_cancel(case: Case) -> bool:
    return case.weather.reachable_seconds > 0 and _can_send(case)


def _can_notice(case: Case) -> bool:
    return case.process.alive and not case.process.hanging


def _is_undisturbed(case: Case) -> bool:
    calm = case.weather.calm_seconds > _SETTLED_SECONDS
    return calm and case.process.alive and not case.says_halted


def _of_halts(case: Case) -> Iterator[Deadline]:
    process, weather = case.process, case.weather
    ceiling_wei = case.config.setup.fee_ceiling_wei
    yield Deadline(
        "it obeys an order to halt, even after a restart",
        lambda: case.says_halted,
        1,
        whenever=lambda: process.ordered_to_halt and process.alive,
    )
    yield Deadline(
        "no offer is takeable while it is halted",
        lambda: not case.own,
        _cancel_seconds(case),
        whenever=lambda: case.halted_since and _can_cancel(case),
    )
    yield Deadline(
        "a halt's cancel gets past high fees and a broken node",
        lambda: not case.own,
        _outbid_seconds(case),
        whenever=lambda: (
            case.halted_since and _can_send(case) and weather.can_be_outbid(ceiling_wei)
        ),
    )
    yield Deadline(
        "a halt's cancel needs no read and no disk",
        lambda: not case.own,
        _outbid_seconds(case),
        whenever=lambda: (
            case.halted_since
            and process.alive
            and weather.takes_a_blind_cancel(case.config.maker.lifetime_seconds)
        ),
    )
    yield Deadline(
        "it resumes once an outage is over",
        lambda: not case.says_halted,
        _outbid_seconds(case),
        whenever=lambda: (
            now() > case.may_resume_at
            and process.alive
            and not process.ordered_to_halt
            and weather.is_clear()
        ),
    )


def _of_transactions(case: Case) -> Iterator[Deadline]:
    weather, node = case.weather, case.sandbox.node
    yield Deadline(
        "its cancels keep up with the base fee",
        lambda: not any(_is_needlessly_low(case, sent.tx) for sent in case.evidence.pending()),
        _cancel_seconds(case),
        whenever=lambda: node.pool and case.process.alive and weather.is_clear("fee spike"),
    )
    yield Deadline(
        "it reports a confirmed transaction that a reorg has undone",
        lambda: all(tx_hash in case.sandbox.node.included for tx_hash in case.confirmed.values()),
        _outbid_seconds(case),
        whenever=lambda: (
            weather.seconds_since_reorg < 2 * _outbid_seconds(case) and _can_cancel(case)
        ),
    )
    yield Deadline(
        "no transaction of its own is left waiting",
        lambda: all(signature.orphaned for signature in case.evidence.pending()),
        _outbid_seconds(case),
        whenever=lambda: case.sandbox.node.pool and _can_cancel(case),
    )


def _is_needlessly_low(case: Case, tx: Tx) -> bool:
    """Whether a cancel is next in line and under the base fee, which it could well afford."""
    node, ample_wei = case.sandbox.node, _AMPLE_BID_TIMES * case.sandbox.node.base_fee_wei
    return (
        tx.max_fee_wei < node.base_fee_wei
        and tx.nonce == node.nonce(tx.sender)
        and not is_ordinary(tx)
        and ample_wei <= min(case.config.setup.fee_ceiling_wei, node.balance(tx.sender) // tx.gas)
    )


def _of_the_process(case: Case) -> Iterator[Deadline]:
    process = case.process
    yield Deadline(
        "it ends when it is stopped",
        lambda: process.root is None,
        _STOP_SECONDS,
        whenever=lambda: not process.alive,
    )
    yield Deadline(
        "it stops saying that it is ready while its planner or its publisher hangs",
        lambda: not process.ready,
        case.cycle_seconds + _HANG_SECONDS,
        whenever=lambda: "Planner" in process.hanging or "Publisher" in process.hanging,
    )


def _has_a_stale_head(case: Case) -> bool:
    """Whether the node is frozen at an old block. A second freeze may move it to a newer one."""
    if not case.sandbox.faults.seconds_since("lagging backend"):
        return False  # that backend is not frozen, and some requests reach it
    number, node = case.sandbox.rpc.frozen_at, case.sandbox.node
    return number is not None and now() - node.block(number).timestamp > _REUSE_SECONDS


def _of_outages(case: Case) -> Iterator[Deadline]:
    sandbox, nodes = case.sandbox, case.weather.nodes
    notice_seconds = case.cycle_seconds + case.config.setup.stale_after_seconds + NOTICE_SECONDS

    def stands_down(cause: str, lasts: Callable[[], object], more_seconds: float) -> Deadline:
        return Deadline(
            f"it halts when {cause}",
            lambda: case.says_halted and not case.process.ready,
            notice_seconds + more_seconds,
            whenever=lambda: lasts() and _can_notice(case),
        )

    yield stands_down("the API is down", lambda: sandbox.providers["api"].down_seconds, 0)
    yield stands_down(
        "every node is down",
        lambda: all(node.down_seconds for node in nodes),
        NOTICE_SECONDS * (len(nodes) - 1),
    )
    if len(nodes) == 1:
        yield stands_down("its node is frozen", lambda: _has_a_stale_head(case), 0)
    archive = sandbox.providers.get("archive")
    if archive and case.config.variable_rate_markets == set(case.config.quoted_markets):
        yield stands_down("its rate cannot be read", lambda: archive.down_seconds, _REUSE_SECONDS)
    authorised = case.evidence.midnight.is_authorized(case.config.maker.ratifier)
    yield stands_down(
        "its ratifier is not authorised",
        lambda: (
            not sandbox.faults.seconds_since("revoked authorisation")
            and case.weather.reachable_seconds > 0
            and not sandbox.node.read(authorised)
        ),
        0,
    )


def _of_live_offers(case: Case) -> Iterator[Deadline]:
    seconds = case.cycle_seconds + NOTICE_SECONDS + _cancel_seconds(case)
    verdicts: dict[object, bool] = {}

    def all_are_sound() -> bool:
        key = case.sandbox.node.head.state, case.edited_at, *case.live, len(case.own)
        if key not in verdicts:
            live = case.knowable()
            verdicts.clear()
            verdicts[key] = not any(
                unsoundness(case, tree, live)
                or is_oversold(case, tree)
                or is_outdated(case, tree)
                or (tree.units(buy=True) and has_unaccepted_loss(case, tree.market))
                for tree in case.own
            )
        return verdicts[key]

    yield Deadline(
        "a tree that a reorg revived, or that a fill, a loss or an edit made unsafe, is cancelled",
        all_are_sound,
        seconds,
        whenever=lambda: _is_undisturbed(case),
    )
    if any(entry.fill_breaker for entry in case.config.ladder):
        yield Deadline(
            "a side whose breaker is tripped is withdrawn",
            lambda: (
                not any(
                    tree.units(buy=buy) and breaker_binds(case, tree.market, now(), buy=buy)
                    for tree in case.own
                    for buy in (False, True)
                )
            ),
            seconds,
            whenever=lambda: _is_undisturbed(case),
        )
    yield Deadline(
        "it answers a fill",
        lambda: not any(_awaits_a_refill(case, tree) for tree in case.own),
        min(case.config.setup.fill_poll_seconds, case.cycle_seconds)
        + _ANSWER_SECONDS
        + 2 * case.sandbox.node.block_seconds
        + len(case.markets),
        whenever=lambda: case.weather.fair_seconds() > _FAIR_SECONDS and _is_undisturbed(case),
    )
    if case.config.variable_rate_markets:
        yield Deadline(
            "its ladders follow the reference rate",
            lambda: not any(is_mispriced(case, tree, now() // 30 * 30) for tree in case.own),
            seconds,
            whenever=lambda: _is_undisturbed(case),
        )


def _awaits_a_refill(case: Case, tree: SeenTree) -> bool:
    """Whether takers have had all of a side's best rung, and nothing keeps it from coming back."""
    ladder = case.ladder(tree.market)
    if len(tree.open) == len(tree.items) or not (ladder and tree.strategy == "ladder"):
        return False
    least = 2 * max(ladder.dust_assets, case.floor_assets * ladder.rung_count)
    for buy in (False, True):
        ticks = [item.offer.tick for item in tree.items if item.offer.buy == buy]
        left = [item.offer.tick for item, _ in tree.open if item.offer.buy == buy]
        if tree.assets(buy=buy) >= least and (max if buy else min)(ticks) not in left:
            return not (
                refill_due_at(case, ladder) > now()
                or gas_budget_excuses(case)
                or any(strangers(case, tree.market, now() - case.cycle_seconds))
            )
    return False


def _of_one_market(case: Case, market: Market) -> Iterator[Deadline]:
    weather, cycle_seconds = case.weather, case.cycle_seconds
    yield Deadline(
        f"it withdraws from {short(market.id)}, which is delisted or cannot be read",
        lambda: not case.own_in(market),
        _REUSE_SECONDS
        + cycle_seconds
        + case.config.setup.stale_after_seconds
        + _cancel_seconds(case),
        whenever=lambda: not weather.market_calm_seconds(market.id) and _is_undisturbed(case),
    )
    yield Deadline(
        f"no offer is takeable in {short(market.id)} while that market is halted",
        lambda: not case.own_in(market),
        cycle_seconds + NOTICE_SECONDS + _cancel_seconds(case),
        whenever=lambda: market.id in case.market_halted_at and _is_undisturbed(case),
    )
    yield Deadline(
        f"it quotes {short(market.id)}, or else stops saying that it is ready",
        lambda: not unquoted(case, market) or not case.process.ready,
        2 * cycle_seconds + NOTICE_SECONDS + _cancel_seconds(case),
        whenever=lambda: _is_undisturbed(case),
    )
    yield Deadline(
        f"it quotes {short(market.id)}, unless it has suspended a market",
        # A suspended market keeps its claim on the cash and the caps, so any other may go without.
        lambda: case.suspended or not unquoted(case, market),
        _REQUOTE_SECONDS + 2 * cycle_seconds + _cancel_seconds(case),
        whenever=lambda: _is_undisturbed(case),
    )
