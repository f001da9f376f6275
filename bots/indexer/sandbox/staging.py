"""What the indexer's faults may use of its sandbox."""

from collections.abc import Callable
from typing import Protocol, cast

from botkit.testing import Stage
from bots.indexer.sandbox.market import Generator, Market
from bots.indexer.sandbox.orderbook import Orderbook
from bots.indexer.sandbox.traders import Traders


class CowWorld(Protocol):
    """What an `IndexerSandbox` adds to a `Sandbox`. The faults cannot import that class."""

    market: Market
    orderbook: Orderbook
    traders: Traders

    def new_twap(self, owner: bytes, **terms: int) -> Generator: ...

    def delay_calls(self, blocks: int) -> Callable[[], None]: ...


def world_of(stage: Stage) -> CowWorld:
    return cast("CowWorld", stage.sandbox)
