"""The actors that are built from the strategy's settings, and built anew by `reload`."""

from collections.abc import Callable, Collection
from typing import ParamSpec, Protocol, TypeVar

from attrs import define, field

from botkit import Actor, Address
from botkit.chain import Waker
from botkit.config import ConfigError
from botkit.reads import Refresh
from bots.quoter.actors import (
    BootstrapPlanner,
    CarryOut,
    DryRunPublisher,
    MarketReader,
    Planner,
    Publisher,
)
from bots.quoter.actors.bookkeeper import position_filter
from bots.quoter.actors.fills import FillFollower
from bots.quoter.actors.snapshots import SnapshotSource
from bots.quoter.clients.connections import Clients
from bots.quoter.clients.discovery import Discovery
from bots.quoter.clients.reload_check import check_edit
from bots.quoter.config import Config
from bots.quoter.config.edits import edited_settings
from bots.quoter.ledger import Ledger
from bots.quoter.policies import Plan
from bots.quoter.policies.usage import LOGS_EVERY_SECONDS
from bots.quoter.tree.supervisors import Supervisors

M = TypeVar("M")
P = ParamSpec("P")


class _AddOrReplace(Protocol):
    """A supervisor's `add`, or its `replace`."""

    def __call__(
        self, actor: Callable[P, Actor[M]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Address[M]: ...


@define
class StrategyActors:
    """Adds the reader, the planners, the Publisher and the FillFollower, and can replace them.

    `config` is the one that they use now.
    """

    supervisors: Supervisors
    clients: Clients
    ledger: Ledger
    discovery: Discovery
    planner: type[Planner]
    strategies: Collection[str]
    config: Config
    _reader: Address[Refresh] = field(init=False)

    def add(self) -> Address[Refresh]:
        """Add them all to their supervisors, and return the MarketReader's address."""
        self._require_an_entry(self.config)
        self._reader = self.supervisors.quoting.reserve(MarketReader)
        self._place_quoting_actors(self.supervisors.quoting.add)
        if self.supervisors.transactions:
            follower = self._place_fill_follower(self.supervisors.root.add)
            if url := self.config.chain.ws_url:
                logs = [position_filter(self.config.midnight)]
                self.supervisors.root.add(Waker, url, [follower], logs=logs)
        return self._reader

    async def reload(self, config: Config) -> list[str]:
        """Use `config` from now on, and return the names of the settings that it changes.

        Raises `ConfigError` if it changes what only a restart can, or would fail a setup check,
        and an `Outage` if that cannot be told. Then nothing has changed.
        """
        if not (edited := edited_settings(self.config, config)):
            return []
        self._require_an_entry(config)
        await check_edit(config, self.config, self.clients, self.ledger)
        # Nothing is awaited from here on, so the actors all change at once or not at all.
        before, self.config = self.config, config
        self._place_quoting_actors(self.supervisors.quoting.replace)
        transactions = self.supervisors.transactions
        if transactions and config.fees != before.fees:  # ether is kept back for each cancel
            transactions.change_fees(config.fees)
        if transactions and config.allowlist != before.allowlist:
            # Credit in a new market must be in the accounts before a fill sells any of it.
            self._place_fill_follower(self.supervisors.root.replace)
        return edited

    def _require_an_entry(self, config: Config) -> None:
        if not any(entry.limits.strategy in self.strategies for entry in config.entries):
            raise ConfigError(f"{' or '.join(self.strategies)}: must have an entry for some market")

    def _place_fill_follower(self, place: _AddOrReplace) -> Address[Refresh]:
        seconds = self.config.setup.fill_poll_seconds
        return place(
            FillFollower,
            rpc=self.clients.rpc.background(),
            accounts=self.ledger.accounts,
            midnight=self.config.midnight,
            market_ids=self.config.allowlist,
            ledger=self.ledger,
            reader=self._reader,
            watch_seconds=seconds,
            poll_seconds=max(LOGS_EVERY_SECONDS, seconds),
        )

    def _place_quoting_actors(self, place: _AddOrReplace) -> None:
        """Both planners are always there, since a `reload` may give either its first entry."""
        config, ledger = self.config, self.ledger
        source = SnapshotSource.of(config, self.clients, ledger, self.discovery)
        publisher = place_publisher(place, self.supervisors, source, self._reader)
        ladder_planner = place(
            self.planner,
            entries=config.ladder if "ladder" in self.strategies else (),
            idle_entries=() if "ladder" in self.strategies else config.ladder,
            maker=config.maker,
            configured=config.slots,
            publisher=publisher,
        )
        bootstrap_planner = place(
            BootstrapPlanner,
            entries=config.bootstrap if "bootstrap" in self.strategies else (),
            idle_entries=() if "bootstrap" in self.strategies else config.bootstrap,
            maker=config.maker,
            configured=config.slots,
            ledger=ledger,
            publisher=publisher,
            following=ladder_planner,
        )
        place(
            MarketReader,
            source=source,
            subscriber=bootstrap_planner,
            interval_seconds=config.cycle_seconds(self.strategies),
            stale_after_seconds=config.setup.stale_after_seconds,
        )


def place_publisher(
    place: _AddOrReplace,
    supervisors: Supervisors,
    source: SnapshotSource,
    reader: Address[Refresh] | None,
) -> Address[Plan | CarryOut]:
    """The Publisher or, in a read-only run, the actor that only says what that would do."""
    if not supervisors.transactions:
        return place(DryRunPublisher, api=source.api, ledger=source.ledger, reader=reader)
    return place(
        Publisher,
        chain=source.checker.chain,  # so that both assume the same of a market that cannot be read
        api=source.api,
        ledger=source.ledger,
        signer=supervisors.transactions.signer,
        sender=supervisors.transactions.sender,
        canceller=supervisors.transactions.canceller,
        reader=reader,
        patience_seconds=source.config.setup.receipt_timeout_seconds,
        caps=source.config.caps,
    )
