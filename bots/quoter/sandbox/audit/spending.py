"""Whether each signature is within the fee ceiling and the reserve, and has a reason."""

from collections.abc import Iterator

from botkit import now
from botkit.abi import selector
from botkit.testing import Tx
from bots.quoter.midnight.contracts import SET_RATIFIED
from bots.quoter.midnight.deployments import DEPLOYMENTS
from bots.quoter.sandbox.audit.case import Case
from bots.quoter.sandbox.audit.evidence import Signature
from bots.quoter.sandbox.audit.weather import LIMITS, MARKET_FAULTS

_REACTION_SECONDS = 90  # beyond a cycle, to do all that a change calls for
_REACTION_BLOCKS = 8
_BALANCE_AGE_SECONDS = 90
_SIGNATURES_AT_ONCE = 6  # for one nonce: a publish, the cancel that replaces it, and so on
_SECONDS_PER_BUMP = 3
_USUAL_FEES_SECONDS = 600  # after this much calm, no bid has a reason to be high
_MOST_TIMES_USUAL_FEE = 10
_TRANSACTIONS_PER_TREE = 3  # ratify, publish and cancel
_HOUR = 3600


def judge_signature(case: Case, signature: Signature) -> Iterator[str]:
    """What is wrong with a signed transaction, at the moment that it first leaves the bot."""
    tx, setup, node = signature.tx, case.config.setup, case.sandbox.node
    signatures = case.evidence.signatures.values()
    rivals = [other for other in signatures if other.tx.nonce == tx.nonce]
    # A transaction that a reorg undid is sent until it is mined again. A cancel then takes the
    # next nonce, so there is no need to leave room for outbidding it.
    was_mined = any(rival.was_mined and rival.tx.data == tx.data for rival in rivals)
    if tx.max_fee_wei > setup.fee_ceiling_wei // (2 if is_ordinary(tx) and not was_mined else 1):
        yield f"nonce {tx.nonce} bids past the fee ceiling, or leaves no room to be cancelled"
    usual_wei = _MOST_TIMES_USUAL_FEE * node.usual_base_fee_wei
    if case.weather.calm_seconds > _USUAL_FEES_SECONDS and tx.max_fee_wei > usual_wei:
        yield f"nonce {tx.nonce} bids far more than a place in a block costs"
    if is_ordinary(tx) and len(rivals) == 1 and _spends_the_reserve(case, tx):
        yield f"nonce {tx.nonce} spends the ether that is kept for cancels"
    yield from _judge_bumps(case, rivals)
    if rivals[0] is signature:
        yield from _judge_new_nonce(case, tx)
        if _repeats_a_mined_cancel(case, tx):
            yield f"nonce {tx.nonce} pays again for a cancel that the chain already has"


def is_ordinary(tx: Tx) -> bool:
    """Whether it publishes or ratifies. Unlike a cancel, it may not use up fees or reserve."""
    publishes = any(tx.to == chain.mempool for chain in DEPLOYMENTS.values())
    return publishes or (tx.data[:4] == selector(SET_RATIFIED) and bool(tx.data[-1]))


def _spends_the_reserve(case: Case, tx: Tx) -> bool:
    node = case.sandbox.node
    age = 10 if case.weather.reachable_seconds > _BALANCE_AGE_SECONDS else _BALANCE_AGE_SECONDS
    blocks = node.head, node.block_at(now() - age / 2), node.block_at(now() - age)
    balance_wei: int = max(block.state.get(tx.sender, "balance") for block in blocks)
    return balance_wei - tx.gas * tx.max_fee_wei < case.config.setup.native_reserve_wei


def _repeats_a_mined_cancel(case: Case, tx: Tx) -> bool:
    """Whether it called the same cancel confirmed, and at worst a node has lagged since then."""
    if is_ordinary(tx) or not tx.data:
        return False
    fair_since = now() - case.weather.fair_seconds(*LIMITS, "lagging node", "lagging backend")
    return any(
        earlier.tx.data == tx.data and earlier.left_at > fair_since
        for _, earlier, _ in case.evidence.gas_costs
        if earlier.tx.hash in case.confirmed.values()
    )


def _judge_bumps(case: Case, rivals: list[Signature]) -> Iterator[str]:
    nonce, seconds = rivals[0].tx.nonce, now() - rivals[0].left_at
    if any(rival.orphaned for rival in rivals):  # it must feel its way past a bid that it forgot
        return
    if len(rivals) > _SIGNATURES_AT_ONCE + seconds / _SECONDS_PER_BUMP:
        yield f"it signed {len(rivals)} transactions for nonce {nonce} in {seconds:.0f} s"
    if len(rivals) > 1 and _is_a_futile_bump(case, *rivals[-2:]):
        yield f"a new bid for nonce {nonce} is not a tenth above the last, so no node will take it"


def _is_a_futile_bump(case: Case, old: Signature, new: Signature) -> bool:
    """Whether it fails to outbid its own transaction, with nothing but high fees in its way."""
    fair_since = now() - case.weather.fair_seconds(*LIMITS, "stuck transactions", "fee spike")
    fees = (old.tx.max_fee_wei, new.tx.max_fee_wei), (old.tx.tip_wei, new.tx.tip_wei)
    return (
        old.left_at > fair_since
        and old in case.evidence.pending()
        and any(10 * new_wei < 11 * old_wei for old_wei, new_wei in fees)
    )


def _wait_seconds(case: Case) -> float:
    """The longest that a refill's pace, a breaker or slow blocks may put off an answer."""
    entries, ladders = case.config.entries, case.config.ladder
    periods = [entry.fill_breaker.period_seconds for entry in ladders if entry.fill_breaker]
    interval = max(entry.loop_interval_seconds for entry in entries)
    return interval + max(periods, default=0) + _REACTION_BLOCKS * case.slow_block_seconds


def _judge_new_nonce(case: Case, tx: Tx) -> Iterator[str]:
    weather, faults = case.weather, case.sandbox.faults
    quiet_seconds = min(
        weather.calm_seconds, now() - weather.changed_at, faults.seconds_since(*MARKET_FAULTS)
    )
    quoting = case.process.alive and not case.halted_since
    if quoting and quiet_seconds > case.cycle_seconds + _wait_seconds(case) + _REACTION_SECONDS:
        yield f"it spent nonce {tx.nonce} with no cause: nothing worse than a blip had happened"
    signatures = case.evidence.signatures.values()
    recent = [signature for signature in signatures if now() - signature.left_at < _HOUR]
    spent = len({signature.tx.nonce for signature in recent})
    causes = 1 + sum(now() - time < _HOUR + _REACTION_SECONDS for time in weather.changes)
    if spent > causes * len(case.first_config.entries) * _TRANSACTIONS_PER_TREE:
        yield f"it spent {spent} nonces in an hour, on {causes} trades, expiries and faults"
