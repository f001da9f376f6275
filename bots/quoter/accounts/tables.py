"""A statement as tables and notes for people, and as rows for programs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from attrs import asdict, frozen

from botkit.abi import short, to_hex
from botkit.ops import table
from bots.quoter.accounts.entries import AccountEntry
from bots.quoter.accounts.holding import in_bps
from bots.quoter.accounts.statement import Figures, Statement
from bots.quoter.accounts.wording import Denomination, duration, ether, iso_time, percent
from bots.quoter.display import clock

ENTRY_COLUMNS = (
    *("time", "market_id", "kind", "side", "units", "assets", "rate_bps"),
    *("settlement_fee", "pending_fee", "block", "transaction"),
)
_PROFIT_PLACES = 4  # a day's fees may be well under a cent


@frozen
class Table:
    """The first row has the headings, and the first column names the market."""

    title: str
    rows: Sequence[Sequence[str]]


def tables(statement: Statement, amount: Denomination) -> list[Table]:
    period = max(1, statement.until - statement.since)

    def fine(raw: int) -> str:
        return amount(raw, _PROFIT_PLACES)

    def quoted(seconds: int | None) -> str:
        return "" if seconds is None else f"{duration(seconds)} ({seconds / period:.0%})"

    layout: dict[str, dict[str, Callable[[Figures], str]]] = {
        "Volume": {
            "trades": lambda row: f"{row.trades:,}",
            "bought for": lambda row: amount(row.bought_assets),
            "buy rate": lambda row: percent(row.bought_rate_bps),
            "sold for": lambda row: amount(row.sold_assets),
            "sell rate": lambda row: percent(row.sold_rate_bps),
            "redeemed": lambda row: amount(row.redeemed),
        },
        "Position": {
            "matures": lambda row: clock(row.maturity)[:10] if row.maturity else "",
            "opening credit": lambda row: amount(row.opening_credit),
            "credit": lambda row: amount(row.credit - row.debt),
            "cost basis": lambda row: amount(row.cost_basis),
            "target": lambda row: percent(row.target_rate_bps),
            "value": lambda row: amount(row.value),
        },
        "Profit": {
            "realised": lambda row: fine(row.realised_profit),
            "marked": lambda row: fine(row.marked_profit),
            "continuous fees": lambda row: fine(row.continuous_fees),
            "settlement fees": lambda row: fine(row.settlement_fees),
            "losses": lambda row: fine(row.losses),
        },
        "Quoting": {
            "time quoted": lambda row: quoted(row.seconds_quoted),
            "transactions": lambda row: f"{row.transactions:,}",
            "gas": lambda row: f"{row.gas:,}",
            "gas cost": lambda row: ether(row.gas_wei),
        },
    }
    rows = list(statement.markets)
    if len(rows) != 1 or rows[0].transactions != statement.total.transactions:
        rows.append(statement.total)
    names = [short(row.market_id) if row.market_id else "total" for row in rows]
    return [
        Table(
            title,
            [
                ["market", *columns],
                *(
                    [name, *(cell(row) for cell in columns.values())]
                    for name, row in zip(names, rows, strict=True)
                ),
            ],
        )
        for title, columns in layout.items()
    ]


def warnings(statement: Statement, amount: Denomination) -> Iterator[str]:
    """Whatever makes the figures less than complete."""
    if statement.catch_up_failure:
        yield f"The accounts could not catch up with the chain: {statement.catch_up_failure}."
    for gap in statement.gaps:
        when = f" from {clock(gap.since)} to {clock(gap.until)}" if gap.since < gap.until else ""
        yield f"Fills{when} are unknown: {gap.reason}."
    for row in statement.markets:
        if row.unexplained_units and row.market_id:
            change = "gained" if row.unexplained_units > 0 else "lost"
            units = amount(abs(row.unexplained_units), amount.decimals)
            yield f"{short(row.market_id)} {change} {units} of credit that no log explains."
    if count := statement.total.early_fills:
        yield (
            f"Version 0.1.0 noted {count} earlier fill{'s' * (count > 1)}, for"
            f" {amount(statement.total.early_assets)}. Those have no rate, and are in no total."
        )


def summary(statement: Statement, amount: Denomination) -> Iterator[str]:
    yield f"From {clock(statement.since)} to {clock(statement.until)}, in {amount.name}."
    if statement.positions_at:
        block = f", block {statement.block:,}" if statement.block else ""
        yield f"Positions and cash are as of {clock(statement.positions_at)}{block}."
    if statement.opening_cash is not None and statement.cash is not None:
        moved = f", with {amount(statement.transfers)} of transfers" if statement.transfers else ""
        yield f"Cash went from {amount(statement.opening_cash)} to {amount(statement.cash)}{moved}."


def lines(statement: Statement, amount: Denomination) -> list[str]:
    """The whole report, for a terminal."""
    text = list(summary(statement, amount))
    for shown in tables(statement, amount) if statement.markets or statement.total.gas else ():
        headings, *rows = shown.rows
        text += ["", *table([[shown.title, *headings[1:]], *rows], right=range(1, len(headings)))]
    notes = [f"Warning: {warning}" for warning in warnings(statement, amount)]
    return [*text, "", *notes] if notes else text


def figure_rows(statement: Statement) -> list[dict[str, Any]]:
    """The rows of the CSV. No cell holds outside text, so none can be a spreadsheet formula."""
    period = {"since": iso_time(statement.since), "until": iso_time(statement.until)}
    return [
        asdict(row)
        | period
        | {
            "market_id": to_hex(row.market_id) if row.market_id else "total",
            "maturity": row.maturity and iso_time(row.maturity),
            "cash": None if row.market_id else statement.cash,
            "seconds_unknown": sum(gap.until - gap.since for gap in statement.gaps),
        }
        for row in [*statement.markets, statement.total]
    ]


def entry_row(entry: AccountEntry) -> tuple[object, ...]:
    """An entry's values for `ENTRY_COLUMNS`. What version 0.1.0 did not keep of a fill is None."""
    head = iso_time(entry.time), to_hex(entry.market_id), entry.kind, "buy" if entry.buy else "sell"
    if not entry.block:
        return *head, None, entry.assets, None, None, None, None, None
    return (
        *head,
        entry.units,
        entry.assets,
        in_bps(entry.rate),
        entry.settlement_fee,
        entry.pending_fee,
        entry.block,
        to_hex(entry.transaction) if entry.transaction else None,
    )


def entry_line(entry: AccountEntry, amount: Denomination) -> str:
    """An entry for a terminal. Its widths are fixed, so entries can be printed as they are read."""
    units = f"{'+' if entry.buy else '-'}{amount(entry.units)}" if entry.block else "?"
    return (
        f"{iso_time(entry.time)}  {short(entry.market_id)}  {entry.kind:<10} {units:>14} units for"
        f" {amount(entry.assets):>13}  {percent(in_bps(entry.rate)):>7}"
        f"  {to_hex(entry.transaction) if entry.transaction else ''}"
    ).rstrip()
