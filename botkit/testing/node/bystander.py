"""A stranger who has a transaction and a log in every block, since real blocks are seldom empty.

Nothing is stored or executed. Each transaction is worked out from its block when it is asked for.
"""

from functools import lru_cache

from botkit.abi import keccak
from botkit.testing.node.chain import Included, Node, SealedBlock
from botkit.testing.node.evm import EmittedLog, Result, Tx

CONTRACT = keccak(b"a bystander's contract")[12:]
TOPICS = (keccak(b"Happened()"),)
_SENDER = keccak(b"a bystander")[12:]
_RESULT = Result(True, b"", 22_000, (EmittedLog(CONTRACT, TOPICS, b""),))


def all_transactions(node: Node, block: SealedBlock) -> tuple[Included, ...]:
    """A block's own transactions, and then the bystander's if the node has one."""
    if node.bystander and block.number:
        return (*block.transactions, _transaction_in(block.hash, block.base_fee_wei, node.chain_id))
    return block.transactions


@lru_cache(maxsize=64)
def _transaction_in(block_hash: bytes, base_fee_wei: int, chain_id: int) -> Included:
    """The bystander's transaction. Its hash ends with the block's number, so it can be found."""
    number = int.from_bytes(block_hash[24:])
    tx = Tx(
        hash=keccak(block_hash)[:24] + block_hash[24:],
        sender=_SENDER,
        nonce=number - 1,
        to=CONTRACT,
        data=b"",
        value=0,
        gas=_RESULT.gas_used,
        max_fee_wei=base_fee_wei,
        tip_wei=0,
        chain_id=chain_id,
    )
    return Included(tx, _RESULT, number, base_fee_wei)
