"""Asks ComposableCoW whether it still has generators, and when their TWAPs start."""

from collections.abc import Sequence

from attrs import frozen

from botkit import Outage
from botkit.abi import ZERO_ADDRESS
from botkit.chain import Answer, Block, Rpc
from bots.indexer.cow import contracts
from bots.indexer.cow.merkle import CABINET_KEY

_NO_ANSWER = "ComposableCoW does not answer on this chain"


@frozen
class Question:
    """A generator to ask about. With no `hash`, it is under the owner's current Merkle root."""

    owner: bytes
    hash: bytes | None
    with_cabinet: bool


async def ask(
    rpc: Rpc, block: Block, questions: Sequence[Question]
) -> list[tuple[bool, int | None]]:
    """Whether each is authorised and, if it is and that was asked, what its cabinet holds."""
    batch = rpc.batch(block, multicall=True)
    asked = list[tuple[Answer[bool | None] | None, Answer[int | None] | None]]()
    for question in questions:
        owner, hash_, flag, cabinet = question.owner, question.hash, None, None
        if hash_:
            flag = batch.try_call(contracts.is_authorised(owner, hash_))
        if question.with_cabinet:
            cabinet = batch.try_call(contracts.cabinet(owner, hash_ or CABINET_KEY))
        asked.append((flag, cabinet))
    await batch.send()
    # An address with no code succeeds with no data, which is not `false`.
    if any(answer and answer.value is None for pair in asked for answer in pair):
        raise Outage(_NO_ANSWER)
    return [
        (False, None) if flag and not flag.value else (True, cabinet.value if cabinet else None)
        for flag, cabinet in asked
    ]


async def probe(rpc: Rpc, block: Block) -> None:
    """Raise an `Outage` unless the contract answers at that block."""
    await ask(rpc, block, [Question(ZERO_ADDRESS, bytes(32), with_cabinet=False)])
