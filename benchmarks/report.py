"""Times `botkit quoter report` on made-up accounts: `python -m benchmarks.report DIR`.

DIR keeps the accounts for the next run, and the pages to look at.
"""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from math import sin
from pathlib import Path
from random import Random

import yaml

from botkit.chain import Mark, Trail
from botkit.ops import StateFolder
from bots.quoter import config
from bots.quoter.accounts.entries import MarketReading, Place
from bots.quoter.accounts.store import Accounts, AccountsReading
from bots.quoter.ledger import folder_name, open_accounts
from bots.quoter.midnight.events import PositionEvent, Take
from bots.quoter.midnight.market import Market, Position
from bots.quoter.midnight.ticks import WAD, price, rate_price, tick_at_or_above
from bots.quoter.sandbox import Setting
from bots.quoter.sandbox.stand_ins import TAKER, usdc_market

_DAY = 86_400
_MAKER = bytes([0x42] * 20)
_FORMATS = ["", "--json", "--csv", "--html PAGE", "--fills", "--fills --csv", "--fills --json"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--fills", type=int, default=500_000)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--markets", type=int, default=10)
    args = parser.parse_args()
    settings, environ = args.folder / "quoter-bot.yaml", {"XDG_STATE_HOME": str(args.folder)}
    if not settings.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        end = int(time.time())
        markets = [usdc_market(end + 30 * (number + 1) * _DAY) for number in range(args.markets)]
        document = Setting().config(_MAKER, bytes([1] * 32), markets, "http://127.0.0.1:9", "")
        settings.write_text(yaml.safe_dump(document))
        loaded = config.load(settings, config.NO_KEY)
        folder = StateFolder(folder_name(loaded), environ).path
        with open_accounts(loaded, folder, readonly=False) as accounts:
            _make_up(accounts, markets, range(end - args.days * _DAY, end), args.fills)
    for since in ("1d", f"{args.days}d"):
        for options in _FORMATS:
            arguments = options.replace("PAGE", str(args.folder / f"{since}.html")).split()
            command = [str(Path(sys.executable).with_name("botkit")), "quoter", "report"]
            command += ["--offline", "-c", str(settings), "--since", since, *arguments]
            child = subprocess.Popen(command, env=os.environ | environ, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024
            print(f"{since:>5} {options:<15} {seconds:5.1f} CPU-s {megabytes:4} MB, exit {status}")


def _make_up(accounts: Accounts, markets: list[Market], period: range, count: int) -> None:
    """Each fill is followed by a cancel and a publish."""
    rng, database = Random(0), accounts.database
    credit = dict.fromkeys(markets, 0)
    published_at = dict.fromkeys(markets, period[0])
    with accounts.moving(Trail(), Trail((Mark(count + 1, bytes(32), period[-1]),))):
        for market in markets:
            accounts.add_market(market)
        nothing = {market.id: MarketReading(Position(0, 0, 0, 0), 0) for market in markets}
        accounts.reconcile(AccountsReading(Place(period[0], 1), 10**12, nothing))
        events: list[tuple[PositionEvent, Place]] = []
        for number, at in enumerate(sorted(rng.choices(period, k=count))):
            market, share = rng.choice(markets), (at - period[0]) / len(period)
            target_bps = round(450 + 60 * sin(9 * share) + 20 * sin(47 * share))
            accounts.add_target(market.id, at, target_bps)
            ticks = [
                tick_at_or_above(rate_price(target_bps + offset, market.maturity - at), 4)
                for offset in (15, 55, -15, -55)
            ]
            units = rng.randrange(10**7, 9 * 10**8)
            buy = units > credit[market] or rng.random() > credit[market] / 10**11
            credit[market] += units if buy else -units
            tick = ticks[(not buy) * 2 + (rng.random() < 0.2)]
            events.append(
                (_take(market, units, tick, buy=buy), Place(at, number + 2, rng.randbytes(32)))
            )
            if len(events) == 1000 or number == count - 1:
                accounts.post(events)
                events.clear()
            quotes = f"[[true,{ticks[:2]},{units},true],[false,{ticks[2:]},{units},true]]"
            life = published_at[market] + 1, at
            published_at[market] = at
            publication = rng.randbytes(32), market.id, "ladder", *life, quotes
            database.change("INSERT INTO publications VALUES (?, ?, ?, ?, ?, ?)", *publication)
            for nonce, name, gas in (
                (2 * number, "cancelRoot", 46_350),
                (2 * number + 1, "publish", 91_000),
            ):
                cost = nonce, at, rng.randbytes(32), name, market.id, gas, gas // 166, 0
                database.change("INSERT INTO transactions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *cost)


def _take(market: Market, units: int, tick: int, *, buy: bool) -> Take:
    assets = units * price(tick) // WAD
    return Take(
        market_id=market.id,
        offer_is_buy=buy,
        maker=_MAKER,
        taker=TAKER,
        group=bytes(32),
        units=units,
        buyer_assets=assets,
        seller_assets=assets,
        consumed=units,
        buyer_pending_fee_increase=0,
        seller_pending_fee_decrease=0,
        receiver=_MAKER,
        payer=_MAKER,
    )


if __name__ == "__main__":
    main()
