"""How far each chain is indexed."""

import sqlalchemy as sa
from attrs import frozen

from bots.indexer.config import Config
from bots.indexer.cow.chains import BY_ID, Chain
from bots.indexer.store.tables import creations, cursors, generators

_NEW_SECONDS = 300  # a generator this new has no past orders that clients could be missing


@frozen
class Progress:
    chain: Chain
    start_block: int = 0
    block: int | None = None
    time: int | None = None
    head_block: int = 0
    backfilled: bool = False
    history_pending: bool = False

    @property
    def total_blocks(self) -> int:
        return max(0, self.head_block + 1 - self.start_block) if self.block is not None else 0

    @property
    def done_blocks(self) -> int:
        return self.block + 1 - self.start_block if self.block is not None else 0

    @property
    def percent(self) -> float:
        return self.done_blocks * 1000 // max(1, self.total_blocks) / 10


_G, _C = generators.c, cursors.c
_PENDING = sa.exists().where(
    _G.history_backfilled == sa.false(),
    _G.chain_id == _C.chain_id,
    creations.c.id == _G.event_id,
    creations.c.chain_id == _G.chain_id,
    creations.c.time < _C.time - _NEW_SECONDS,
)
_QUERY = sa.select(
    _C.chain_id, _C.start_block, _C.block, _C.time, _C.head_block, _C.backfilled, _PENDING
).order_by(_C.chain_id)


def progress(connection: sa.Connection, config: Config) -> list[Progress]:
    """Of the chains that are configured or, where none is, of all that the database has."""
    stored = {id_: Progress(BY_ID[id_], *rest) for id_, *rest in connection.execute(_QUERY)}
    chains = [each.chain for each in config.chains] or [each.chain for each in stored.values()]
    return [stored.get(chain.id, Progress(chain)) for chain in chains]
