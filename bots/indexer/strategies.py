"""Hypothesis strategies for testing the indexer's policies, or your own in their place."""

from hypothesis import strategies as st

from botkit.reads import Absent, Found, Lookup, Unavailable
from botkit.testing.strategies import addresses, amounts
from bots.indexer.cow.twap import Twap
from bots.indexer.policies import (
    Answered,
    BookOrder,
    Executed,
    Moment,
    OrderFact,
    Proven,
    Rewound,
    Tracked,
    Traded,
    Withdrawal,
)

__all__ = ["candidates", "facts", "lookups", "moments", "twaps"]

_LAST_BLOCK = 300


def moments() -> st.SearchStrategy[Moment]:
    """Blocks of one short chain, twelve seconds apart."""
    return st.integers(1, _LAST_BLOCK).map(lambda block: Moment(block, 12 * block))


def candidates() -> st.SearchStrategy[Tracked]:
    """Orders that were never looked up, and that open and expire within that chain."""
    spans = st.lists(st.integers(0, 12 * _LAST_BLOCK), min_size=2, max_size=2).map(sorted)
    return spans.map(lambda span: Tracked(opens_at=span[0], valid_to=span[1], due_at=span[0]))


def lookups() -> st.SearchStrategy[Lookup[BookOrder]]:
    """All three cases."""
    orders = st.builds(
        BookOrder,
        uid=st.just(bytes(56)),
        status=st.sampled_from(["open", "fulfilled", "expired", "cancelled"]),
        executed=st.builds(Executed, amounts(), amounts(), amounts()),
    )
    return orders.map(Found) | st.just(Absent()) | st.just(Unavailable("down"))


def facts() -> st.SearchStrategy[OrderFact]:
    """Anything that `transition` takes."""
    proven = st.builds(Proven, amounts(1), amounts(1), st.booleans())
    times = moments().map(lambda moment: moment.time)
    return (
        st.builds(Answered, lookups(), moments())
        | st.builds(Withdrawal, st.none() | moments(), moments())
        | st.builds(Traded, proven, times)
        | st.builds(Traded, st.none() | proven, times, st.just(True))
        | st.builds(Rewound, moments())
    )


@st.composite
def twaps(draw: st.DrawFn) -> Twap:
    """Valid ones, with up to four billion parts."""
    tokens = draw(st.lists(addresses().filter(any), min_size=2, max_size=2, unique=True))
    t = draw(st.integers(1, 31_536_000))
    n = draw(st.integers(2, 20) | st.integers(2, 2**32 - 1))
    sell = draw(amounts(1))
    buy = draw(amounts(1))
    start = draw(st.integers(0, 2**32 - 2))
    span = draw(st.integers(0, t))
    return Twap(tokens[0], tokens[1], draw(addresses()), sell, buy, start, n, t, span, bytes(32))
