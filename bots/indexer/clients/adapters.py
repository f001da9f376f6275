"""Tells Aave's adapters from other owners, by the proof that `cow.adapters` describes."""

from collections.abc import Collection, Mapping

from attrs import define, field, frozen

from botkit.chain import Block, Rpc
from botkit.reads import ProviderError
from bots.indexer.clients import LATEST_CALLS_SECONDS
from bots.indexer.config import General
from bots.indexer.cow import adapters

_OWNERS_PER_BLOCK = 100  # a node may keep only seconds of a fast chain's state


@frozen
class Adapter:
    """One of Aave's adapters, and the user that it acts for."""

    user: bytes
    type: str | None


@frozen
class Forgery:
    """A clone that a known factory has said is not of its making."""


@define
class AdapterReader:
    """Finds out which owners are adapters.

    An adapter never changes, so it is read near the head, and no archive node is needed.
    """

    rpc: Rpc
    general: General
    _calls_are_late: bool = field(default=False, init=False)

    async def identify(
        self, owners: Collection[bytes], at_least: int
    ) -> dict[bytes, Adapter | Forgery]:
        """Those of `owners` that are adapters or forgeries. All exist by block `at_least`."""
        ordered, found = sorted(owners), dict[bytes, Adapter | Forgery]()
        for first in range(0, len(ordered), _OWNERS_PER_BLOCK):
            block = await self._block(at_least)
            try:
                found |= await self._identify(ordered[first : first + _OWNERS_PER_BLOCK], block)
            except ProviderError as error:
                if error.kind in ("lagging", "pruned"):  # the caller tries again
                    self._calls_are_late = error.kind == "lagging"
                raise
        return found

    async def _block(self, at_least: int) -> Block:
        head = await self.rpc.head(at_least=at_least)
        if not self._calls_are_late:
            return head
        blocks_back = int(LATEST_CALLS_SECONDS / await self.rpc.block_seconds())
        batch = self.rpc.batch()
        older = batch.header(max(at_least, head.number - blocks_back))
        await batch.send()
        return older.value

    async def _identify(self, owners: list[bytes], block: Block) -> dict[bytes, Adapter | Forgery]:
        clones = await _clones(self.rpc, block, owners)
        listed = await _listed(self.rpc, block, self.general, set(clones.values()))
        unlisted = [clone for clone, code in clones.items() if listed.get(code) is False]
        safe_to_run = {clone: code for clone, code in clones.items() if listed.get(code)}
        proven = await _proven(self.rpc, block, self.general, safe_to_run)
        return proven | dict.fromkeys(unlisted, Forgery())


async def _clones(rpc: Rpc, block: Block, owners: Collection[bytes]) -> dict[bytes, bytes]:
    """The implementation of each owner that is a clone."""
    batch = rpc.batch(block)
    codes = {owner: batch.code(owner) for owner in owners}
    await batch.send()
    return {
        owner: implementation
        for owner, code in codes.items()
        if (implementation := adapters.implementation_of(code.value))
    }


async def _listed(
    rpc: Rpc, block: Block, general: General, implementations: set[bytes]
) -> dict[bytes, bool]:
    """Whether each is an adapter's. One of which no factory answers is left out."""
    batch, known = rpc.batch(block, multicall=True), general.adapter_types
    questions = {
        code: [
            batch.try_call(adapters.lists(factory, code)) for factory in general.adapter_factories
        ]
        for code in sorted(implementations - known.keys())
    }
    await batch.send()
    listed = dict.fromkeys(known, True)
    for code, answers in questions.items():
        if said := [answer.value for answer in answers if answer.value is not None]:
            listed[code] = any(said)
    return listed


async def _proven(
    rpc: Rpc, block: Block, general: General, clones: Mapping[bytes, bytes]
) -> dict[bytes, Adapter | Forgery]:
    batch = rpc.batch(block, multicall=True)
    claims = {clone: batch.try_call(adapters.terms(clone)) for clone in clones}
    await batch.send()
    terms = {clone: claim.value for clone, claim in claims.items() if claim.value}
    batch = rpc.batch(block, multicall=True)
    derivations = {
        clone: [
            batch.try_call(adapters.address_for(factory, clones[clone], claimed))
            for factory in general.adapter_factories
        ]
        for clone, claimed in terms.items()
    }
    await batch.send()
    found = dict[bytes, Adapter | Forgery]()
    for clone, answers in derivations.items():
        addresses = [answer.value for answer in answers if answer.value]
        if clone in addresses:
            found[clone] = Adapter(terms[clone].user, general.adapter_types.get(clones[clone]))
        elif addresses:
            found[clone] = Forgery()
    return found
