"""No buy may be at or above a sell, or anyone could take both at the maker's expense."""

from collections.abc import Iterable, Sequence

from bots.quoter.midnight.ticks import MAX_TICK
from bots.quoter.policies.pricing import Level, Window
from bots.quoter.policies.publications import Standing
from bots.quoter.policies.state import Book


def with_own(book: Book, standings: Iterable[Standing], time: int) -> Book:
    """The book with the maker's own offers in it, whether the API has seen them or not."""
    buys, sells = [book.highest_buy], [book.lowest_sell]
    for standing in standings:
        current = standing.at(time)
        buys += current.ticks(buy=True)
        sells += current.ticks(buy=False)
    return Book(
        max((tick for tick in buys if tick is not None), default=None),
        min((tick for tick in sells if tick is not None), default=None),
    )


def crosses(book: Book, tick: int, *, buy: bool) -> bool:
    """Whether an offer at this tick would meet the other side of the book."""
    if buy:
        return book.lowest_sell is not None and tick >= book.lowest_sell
    return book.highest_buy is not None and tick <= book.highest_buy


def nearest_clear(level: Level, book: Book, allowed: Window) -> Level:
    """The level, moved back to the nearest tick that crosses nothing, if the bounds allow one."""
    spacing, tick = allowed.spacing, level.tick
    if level.buy and book.lowest_sell is not None:
        tick = min(tick, (book.lowest_sell - 1) // spacing * spacing)
    elif not level.buy and book.highest_buy is not None:
        tick = max(tick, (book.highest_buy // spacing + 1) * spacing)
    return level.at(tick, allowed) if tick in allowed else level


def uncrossed(wanted: Sequence[Level], book: Book) -> list[Level]:
    """The levels that cross neither the book nor each other."""
    clear = [level for level in wanted if not crosses(book, level.tick, buy=level.buy)]
    own = Book(
        max((level.tick for level in clear if level.buy), default=-1),
        min((level.tick for level in clear if not level.buy), default=MAX_TICK + 1),
    )
    return [level for level in clear if not crosses(own, level.tick, buy=level.buy)]
