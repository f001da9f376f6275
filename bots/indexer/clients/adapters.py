"""Tells Aave's adapters from other owners, by the proof that `cow.adapters` describes."""

from collections.abc import Collection, Mapping

from attrs import frozen

from botkit.chain import Block, Rpc
from bots.indexer.config import General
from bots.indexer.cow import adapters

_OWNERS_PER_HEAD = 100  # a node may keep only seconds of a fast chain's state


@frozen
class Adapter:
    user: bytes
    type: str | None


@frozen
class Forgery:
    """A clone that a known factory has said is not of its making."""


async def identify(
    rpc: Rpc, general: General, owners: Collection[bytes], at_least: int
) -> dict[bytes, Adapter | Forgery]:
    """Those of `owners` that are adapters or forgeries, and which exist by block `at_least`.

    An adapter never changes, so it is read at the head and no archive node is needed.
    """
    ordered, found = sorted(owners), dict[bytes, Adapter | Forgery]()
    for first in range(0, len(ordered), _OWNERS_PER_HEAD):
        head = await rpc.head(at_least=at_least)
        clones = await _clones(rpc, head, ordered[first : first + _OWNERS_PER_HEAD])
        listed = await _listed(rpc, head, general, set(clones.values()))
        found |= {clone: Forgery() for clone, code in clones.items() if listed.get(code) is False}
        safe_to_run = {clone: code for clone, code in clones.items() if listed.get(code)}
        found |= await _proven(rpc, head, general, safe_to_run)
    return found


async def _clones(rpc: Rpc, head: Block, owners: Collection[bytes]) -> dict[bytes, bytes]:
    """The implementation of each owner that is a clone."""
    batch = rpc.batch(head)
    codes = {owner: batch.code(owner) for owner in owners}
    await batch.send()
    return {
        owner: implementation
        for owner, code in codes.items()
        if (implementation := adapters.implementation_of(code.value))
    }


async def _listed(
    rpc: Rpc, head: Block, general: General, implementations: set[bytes]
) -> dict[bytes, bool]:
    """Whether each is an adapter's. One of which no factory answers is left out."""
    batch, known = rpc.batch(head, multicall=True), general.adapter_types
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
    rpc: Rpc, head: Block, general: General, clones: Mapping[bytes, bytes]
) -> dict[bytes, Adapter | Forgery]:
    batch = rpc.batch(head, multicall=True)
    claims = {clone: batch.try_call(adapters.terms(clone)) for clone in clones}
    await batch.send()
    terms = {clone: claim.value for clone, claim in claims.items() if claim.value}
    batch = rpc.batch(head, multicall=True)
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
