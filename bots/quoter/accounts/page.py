"""The report as one page of HTML, with no script and nothing to fetch.

Its charts look at the accounts at a few hundred moments, so its size does not grow with the fills.
"""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import pairwise
from math import sqrt

from attrs import frozen

from botkit.abi import checksummed, short, to_hex
from bots.quoter.accounts import tables
from bots.quoter.accounts.activity import quoted_at
from bots.quoter.accounts.charts import Chart
from bots.quoter.accounts.holding import Volume, executed_rate, in_bps
from bots.quoter.accounts.statement import Figures, MarketHistory, Statement, Valuation
from bots.quoter.accounts.store import Accounts
from bots.quoter.accounts.wording import Denomination, ether, percent
from bots.quoter.display import clock
from bots.quoter.midnight.ticks import WAD, price

_MOST_SAMPLES = 360  # in one chart
_FEWEST_SAMPLES = 60
_SAMPLES_ON_A_PAGE = 4000
_MOST_DOTS = 600  # past this many trades in a market, those between two samples share a dot
_MARKETS_UNFOLDED = 2
_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_SIDES = {True: "buy", False: "sell"}


@frozen
class _Dot:
    """One trade, or all those of one side between two samples."""

    time: int
    buy: bool
    volume: Volume


def page(accounts: Accounts, statement: Statement, amount: Denomination) -> str:
    return _Page(accounts, statement, amount).html()


@frozen
class _Page:
    accounts: Accounts
    statement: Statement
    amount: Denomination

    def html(self) -> str:
        statement, amount = self.statement, self.amount
        style = (files(__package__) / "page.css").read_text(encoding="utf-8")
        period = f"{clock(statement.since)[:10]} to {clock(statement.until)[:10]}"
        parts = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">',
            f"<title>Quoter report, {period}</title><style>{style}</style>",
            f"<main><h1>Quoter report</h1><p>Maker <code>{checksummed(self.accounts.maker)}</code>",
            *(f"<p>{escape(text)}" for text in tables.summary(statement, amount)),
            *(f'<p class="warning">{escape(text)}' for text in tables.warnings(statement, amount)),
            *(
                self._figures()
                if statement.markets
                else ['<p class="empty">Nothing to report yet.']
            ),
            "</main></html>",
        ]
        return "\n".join(parts)

    def _figures(self) -> Iterator[str]:
        statement, amount, total = self.statement, self.amount, self.statement.total
        tiles = {
            "Marked profit": amount(total.marked_profit),
            "Realised profit": amount(total.realised_profit),
            "Volume": amount(total.bought_assets + total.sold_assets),
            "Credit": amount(total.credit - total.debt),
            "Gas": ether(total.gas_wei, places=6),
        }
        yield '<dl class="tiles">'
        yield from (f"<div><dt>{name}</dt><dd>{text}</dd></div>" for name, text in tiles.items())
        yield "</dl>"
        markets = [
            (row, history)
            for row in statement.markets
            if row.market_id and row.maturity
            for history in [MarketHistory(self.accounts, row.market_id, row.maturity)]
            if history.began_at is not None and history.began_at < statement.until
        ]
        if len(markets) > 1:
            histories = [history for _, history in markets]
            since = max(statement.since, min(history.began_at or 0 for history in histories))
            times = self._times(since, statement.until)
            valuations = [[history.before(time) for history in histories] for time in times]
            chart = self._profit_chart(times, valuations, "Profit, all markets")
            yield f"<section>{chart}</section>"
        traded_first = sorted((row for row, _ in markets), key=lambda row: not row.trades)
        for row, history in markets:
            yield self._market(row, history, unfolded=row in traded_first[:_MARKETS_UNFOLDED])
        yield from map(_table, tables.tables(statement, amount))

    def _market(self, row: Figures, history: MarketHistory, *, unfolded: bool) -> str:
        since, until = max(self.statement.since, history.began_at or 0), self.statement.until
        if since < history.maturity:  # the time after maturity gets a tenth of the width at most
            until = min(until, history.maturity + (history.maturity - since) // 10)
        times = self._times(since, until)
        valuations = [history.before(time) for time in times]
        charts = [
            self._rate_chart(history, times, valuations),
            self._inventory_chart(times, valuations),
            self._profit_chart(times, [[valuation] for valuation in valuations], "Profit"),
        ]
        about = f"maturity {clock(history.maturity)[:10]} · {row.trades:,} trade"
        about += "" if row.trades == 1 else "s"
        about += f" · profit {self.amount(row.marked_profit)}"
        return (
            f"<details{' open' * unfolded}><summary><b>{short(history.market_id)}</b>"
            f" <span>{about}</span></summary><p><code>{to_hex(history.market_id)}</code></p>"
            f'<div class="charts">{"".join(charts)}</div></details>'
        )

    def _times(self, since: int, until: int) -> list[int]:
        count = _SAMPLES_ON_A_PAGE // len(self.statement.markets)
        count = min(max(count, _FEWEST_SAMPLES), _MOST_SAMPLES)
        return sorted({since + (until - since) * step // count for step in range(count + 1)})

    def _chart(self, title: str, times: Sequence[int], values: list[float], least: float) -> Chart:
        chart = Chart(title, times[0], times[-1])
        chart.fit(values, least_range=least)
        for gap in self.statement.gaps:
            chart.shade("fills unknown", "gap", gap.since, gap.until)
        return chart

    def _rate_chart(
        self, history: MarketHistory, times: Sequence[int], valuations: Sequence[Valuation]
    ) -> str:
        targets = [
            (time, valuation.target_bps / 100)
            for time, valuation in zip(times, valuations, strict=True)
            if valuation.target_bps is not None and time <= history.maturity
        ]
        quotes = [self._quoted_rates(history, time) for time in times]
        dots, are_single = self._dots(history, times, valuations)
        rates = [rate for _, rate in targets]
        rates += [rate for sides in quotes for span in sides.values() for rate in span]
        # Rounding gives a fill of dust any rate at all, which must not flatten the rest.
        largest = max((dot.volume.assets for dot in dots), default=0)
        rates += [_percent(dot.volume.rate) for dot in dots if dot.volume.assets * 100 > largest]
        chart = self._chart("Quotes, fills and target rate", times, rates, 0.2)
        for buy, side in _SIDES.items():
            ranges = [(time, sides.get(buy)) for time, sides in zip(times, quotes, strict=True)]
            chart.band(f"{side}s quoted", f"band {side}", ranges)
        chart.line("target", "line target", targets, steps=True)
        for dot in dots:
            volume, side = dot.volume, _SIDES[dot.buy]
            verb = "bought" if dot.buy else "sold"
            tooltip = f"{clock(dot.time)}: {verb} for {self.amount(volume.assets)}"
            tooltip += f" at {percent(in_bps(volume.rate))}"
            tooltip += f", in {volume.trades:,} trades" if volume.trades > 1 else ""
            pixels = 3 + (8 if are_single else 2.5) * sqrt(volume.assets / largest)
            name = verb if are_single else f"{verb}, on average"
            chart.dot(name, f"dot {side}", (dot.time, _percent(volume.rate)), pixels, tooltip)
        return chart.html(lambda level, decimals: f"{level:.{decimals}f}%")

    def _quoted_rates(self, history: MarketHistory, time: int) -> dict[bool, tuple[float, float]]:
        """By side, the lowest and highest rate that was on offer."""
        rates: dict[bool, list[float]] = {}
        for quoted in quoted_at(self.accounts.database, history.market_id, time):
            for quote in quoted.quotes:
                for tick in {min(quote.ticks), max(quote.ticks)}:
                    rate = executed_rate(WAD, price(tick), history.maturity - quoted.since)
                    rates.setdefault(quote.buy, []).append(_percent(rate))
        return {buy: (min(side), max(side)) for buy, side in rates.items()}

    def _dots(
        self, history: MarketHistory, times: Sequence[int], valuations: Sequence[Valuation]
    ) -> tuple[list[_Dot], bool]:
        """The dots for a market's trades, and whether there was room for one dot for each trade."""
        holdings = pairwise(valuation.holding for valuation in valuations)
        dots = [
            _Dot((since + until) // 2, buy, volume)
            for (since, until), (before, after) in zip(pairwise(times), holdings, strict=True)
            for buy, volume in [
                (True, after.bought.since(before.bought)),
                (False, after.sold.since(before.sold)),
            ]
            if volume.assets
        ]
        first, last = valuations[0].holding, valuations[-1].holding
        if last.bought.since(first.bought).trades + last.sold.since(first.sold).trades > _MOST_DOTS:
            return dots, False
        return [
            _Dot(entry.time, entry.buy, Volume().plus(entry.units, entry.assets, entry.rate))
            for entry in self.accounts.entries(times[0], times[-1], history.market_id)
            if entry.rate is not None
        ], True

    def _inventory_chart(self, times: Sequence[int], valuations: Sequence[Valuation]) -> str:
        credit = [self._whole(valuation.holding.units) for valuation in valuations]
        chart = self._chart("Inventory", times, [0, *credit], 1)
        points = list(zip(times, credit, strict=True))
        chart.band("credit", "band credit", [(time, (0, units)) for time, units in points])
        chart.line("credit", "line credit", points, steps=True)
        return chart.html(_compact)

    def _profit_chart(
        self, times: Sequence[int], valuations: Sequence[Sequence[Valuation]], title: str
    ) -> str:
        """`valuations` has, for each time, those of the markets that are added up."""
        totals = {
            "realised": [sum(part.holding.realised for part in parts) for parts in valuations],
            "marked": [sum(part.profit for part in parts) for parts in valuations],
        }
        series = {
            name: [self._whole(total - values[0]) for total in values]
            for name, values in totals.items()
        }
        chart = self._chart(title, times, [*series["realised"], *series["marked"]], 0.04)
        for name, values in series.items():
            chart.line(name, f"line {name}", list(zip(times, values, strict=True)))
        return chart.html(_compact)

    def _whole(self, raw: int) -> float:
        """A raw amount in whole tokens."""
        return raw / 10.0**self.amount.decimals


def _table(table: tables.Table) -> str:
    headings, *rows = table.rows
    head = "".join(f"<th>{escape(text)}" for text in [table.title, *headings[1:]])
    body = "".join(
        f"<tr{' class=total' * (name == 'total')}><th>{escape(name)}"
        + "".join(f"<td>{escape(cell)}" for cell in cells)
        for name, *cells in rows
    )
    return f'<div class="table" tabindex="0"><table><thead><tr>{head}<tbody>{body}</table></div>'


def _percent(rate: int | None) -> float:
    return (rate or 0) * 100 / WAD


def _compact(level: float, decimals: int) -> str:
    """Short enough for the margin of a phone's screen."""
    if abs(level) >= 10**9:
        return f"{level:.3g}"
    if abs(level) >= 10**6:
        return f"{level / 10**6:g}M"
    return f"{level / 1000:g}k" if abs(level) >= 1000 else f"{level:.{decimals}f}"
