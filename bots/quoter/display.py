"""Amounts and ladders, as people read them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from attrs import asdict, frozen

from botkit import Event
from botkit.abi import short
from botkit.ops import table
from bots.quoter.midnight.deployments import DEPLOYMENTS
from bots.quoter.midnight.ticks import WAD, apr
from bots.quoter.policies import Plan, Standing

_BAR_WIDTH = 24


@frozen
class Amounts:
    """Writes amounts of one token: USDC with its decimals, any other raw."""

    token: bytes

    def __call__(self, raw: int) -> str:
        if all(self.token != chain.usdc for chain in DEPLOYMENTS.values()):
            return f"{raw:,}"
        whole, fraction = divmod(raw, 10**6)
        digits = f"{fraction:06}"[: 2 if whole or not fraction else 6]
        return f"{whole:,}.{digits} USDC"


def offer_rows(standing: Standing, seconds_left: int) -> list[dict[str, Any]]:
    """Each offer that has room, highest price first, as events carry it."""
    rows = [
        {
            "side": "buy" if buy else "sell",
            "tick": tick,
            "rate_bps": (apr(tick, max(1, seconds_left)) * 10**4 + WAD // 2) // WAD,
            "assets": group.assets(left),
            "units": group.units(left),
            "group": group.id,
        }
        for buy in (False, True)
        for group, left in standing.open_groups(buy=buy)
        for tick in group.ticks
    ]
    return sorted(rows, key=lambda row: row["tick"], reverse=True)


def describe_tree(plan: Plan) -> tuple[str, dict[str, Any]]:
    """The message and fields of an event about a plan's new tree."""
    assert plan.standing
    assert plan.tree
    tree, offer = plan.standing.publication, plan.tree.offers[0]
    rows = offer_rows(plan.standing, offer.market.maturity - offer.start)
    offers = f"{len(rows)} offers around {tree.centre_bps} bps"
    if len(rows) == 1:
        offers = f"a {rows[0]['side']} at {rows[0]['rate_bps']} bps"
    message = f"{offers} in {short(plan.market_id)}, as {plan.reason}"
    if tree.skew_bps:
        message += f"; buys are skewed by {tree.skew_bps} bps"
    if omissions := str(plan.omissions):
        message += f"; {omissions}"
    return message, {
        "market": plan.market_id,
        "root": tree.key,
        "reason": plan.reason,
        "centre_bps": tree.centre_bps,
        "expiry": tree.expiry,
        "skew_bps": tree.skew_bps,
        **asdict(plan.omissions),
        "loan_token": offer.market.loan_token,
        "offers": rows,
    }


def clock(time: int) -> str:
    return f"{datetime.fromtimestamp(min(time, 2**37), UTC):%Y-%m-%d %H:%M:%S} UTC"


def draw(rows: Sequence[Mapping[str, Any]], token: bytes) -> list[str]:
    largest = max((row["assets"] for row in rows), default=1)
    lines = [
        (
            row["side"],
            f"{row['rate_bps'] // 100}.{row['rate_bps'] % 100:02}%",
            f"tick {row['tick']}",
            Amounts(token)(row["assets"]),
            ("#" if row["side"] == "buy" else "=") * max(1, _BAR_WIDTH * row["assets"] // largest),
        )
        for row in rows
    ]
    return table(lines, right=(1, 3))


def illustrate(event: Event) -> Iterable[str]:
    """The ladder, under an event that carries one."""
    if "loan_token" not in event.fields:
        return ()
    return draw(event.fields["offers"], event.fields["loan_token"])
