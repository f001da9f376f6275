"""Faults of the chain itself, and of others who hold the bot's key."""

import trio

from botkit.abi import Call
from botkit.testing.drills.provider_faults import depth_blocks
from botkit.testing.drills.stage import Stage


async def dropped_transactions(stage: Stage) -> None:
    """The node forgets the bot's pending transactions, and acknowledges but loses new ones."""
    pool = stage.sandbox.node.pool
    for key in [key for key in pool if key[0] in stage.sandbox.accounts]:
        del pool[key]
    await stage.hold(stage.sandbox.rpc, "drop_sends", value=True, usual=False)


async def stuck_transactions(stage: Stage) -> None:
    """Blocks take only transactions whose tip is higher than the usual one.

    Afterwards any bid for a nonce may be mined, as a block's builder need not have heard the last.
    """
    node, tip_wei = stage.sandbox.node, stage.rng.choice([1_050_000, 2 * 10**6, 10**9, 10**9])
    await stage.hold(node, "least_tip_wei", tip_wei, 0)
    for place in [place for place in node.pool if len(node.offered.get(place, ())) > 1]:
        node.pool[place] = stage.rng.choice(node.offered[place])


async def fee_spike(stage: Stage) -> None:
    """The base fee rises, by anything from three times to past the default ceiling."""
    node = stage.sandbox.node
    spike = node.usual_base_fee_wei * stage.rng.choice([3, 100, 5000, 11_000, 60_000])
    await stage.hold(node, "base_fee_wei", spike, node.usual_base_fee_wei)


async def reorg(stage: Stage) -> None:
    await trio.sleep(stage.rng.uniform(0, 8))
    stage.sandbox.node.sync()
    stage.sandbox.node.reorg(depth_blocks(stage, 12), requeue=stage.rng.random() < 0.5)


async def nonce_reorg(stage: Stage) -> None:
    """A reorg undoes the bot's newest transaction, and gives its nonce to another.

    That is one that the bot signed earlier, if there is any, or else a stranger's.
    """
    node, accounts = stage.sandbox.node, stage.sandbox.accounts
    await trio.sleep(stage.rng.uniform(0, 8))
    recent = node.busy_blocks(max(1, node.sync().number - node.blocks_in(60)))
    mined = [item for block in recent for item in block.transactions if item.tx.sender in accounts]
    if not (signed := [item for item in mined if item.tx.max_fee_wei]):
        return
    undone = signed[-1].tx
    node.reorg(node.head.number - signed[-1].block_number + 1, requeue=stage.rng.random() < 0.5)
    place = undone.sender, undone.nonce
    node.pool.pop(place, None)
    if rivals := [tx for tx in node.offered.get(place, ()) if tx.data != undone.data]:
        stage.tell(f"an earlier transaction takes nonce {undone.nonce}")
        node.pool[place] = stage.rng.choice(rivals)
    else:
        _use_the_key(stage, undone.sender)


async def stranger_with_the_key(stage: Stage) -> None:
    if stage.sandbox.accounts:
        stage.sandbox.node.sync()
        _use_the_key(stage, stage.rng.choice(stage.sandbox.accounts))


def _use_the_key(stage: Stage, account: bytes) -> None:
    stage.tell(f"someone else spends nonce {stage.sandbox.node.nonce(account)}")
    stage.sandbox.node.queue(account, Call(account, b"", "a stranger's", bytes))
