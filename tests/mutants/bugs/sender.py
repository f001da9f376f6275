"""Bugs in the Sender."""

from tests.mutants.mutant import QUOTER, Mutant

MUTANTS = [
    Mutant(
        name="sender-ignores-reorgs",
        file="botkit/chain/transactions/machine.py",
        old="if count == state.mined_count:",
        new="if state.mined_count is not None and count <= state.mined_count:",
        bots=QUOTER,
        consequence=(
            "A transaction that a reorg drops is not sent again, and every later cancel waits "
            "behind the gap."
        ),
    ),
    Mutant(
        name="nonce-is-judged-by-counts",
        file="botkit/chain/transactions/state.py",
        old='("mined", "block gone"): "spent",',
        new='("mined", "block gone"): "mined",',
        bots=QUOTER,
        consequence=(
            "When a reorg mines the publish that a cancel had replaced, the Sender says nothing"
            " and does not cancel again, so offers are live until the ledger's next look."
        ),
    ),
    Mutant(
        name="cancel-waits-for-a-head",
        file="botkit/chain/transactions/admission.py",
        old="not (informed or waited >= _READ_PATIENCE_SECONDS):",
        new="not (informed and waited >= _READ_PATIENCE_SECONDS):",
        bots=QUOTER,
        consequence=(
            "While headers cannot be read no cancel is signed, though a node would take its "
            "broadcast."
        ),
    ),
    Mutant(
        name="cancel-at-the-ceiling-cannot-raise-its-tip",
        file="botkit/chain/transactions/admission.py",
        old="if fees := urgent_bid(*_prices_for(state, request), ceiling, old):",
        new="if fees := bid(*_prices_for(state, request), ceiling, old):",
        bots=QUOTER,
        consequence=(
            "A cancel signed in a fee spike is capped at the ceiling with a small tip, and can "
            "never be outbid."
        ),
    ),
    Mutant(
        name="bumps-count-blocks-not-seconds",
        file="botkit/chain/transactions/pending.py",
        old="if waited < policy.bump_after_seconds:",
        new="if delivery.verdict is None:",
        bots=QUOTER,
        consequence=(
            "At 200 ms blocks a transaction that waits is bid up about every second, and soon "
            "pays the ceiling."
        ),
    ),
    Mutant(
        name="accepted-transaction-is-never-bumped",
        file="botkit/chain/transactions/machine.py",
        old="if nonce.delivery.since_block is None and fact.began_at >= nonce.delivery.since:",
        new="if fact.began_at >= nonce.delivery.since:",
        bots=QUOTER,
        consequence=(
            "Each look restarts the count of blocks, so a cancel that is priced out stays in "
            "the pool with its offers live."
        ),
    ),
    Mutant(
        name="settle-does-not-wait-for-pending",
        file="botkit/chain/transactions/decisions.py",
        old='state.signing or state.at_stage("pending") or state.unsigned_requests:',
        new="state.signing or state.unsigned_requests:",
        bots=QUOTER,
        consequence=(
            "A clean-up is confirmed while a ratification can still be mined, or gives up on a "
            "cancel that is merely slow."
        ),
    ),
    Mutant(
        name="broadcast-skips-the-fallbacks",
        file="botkit/chain/transactions/sender.py",
        old="enumerate(self._recipients(record)):",
        new="enumerate(self._recipients(record)[:1]):",
        bots=QUOTER,
        consequence=(
            "If the preferred node serves reads but loses transactions, no cancel reaches the "
            "healthy fallback."
        ),
    ),
    Mutant(
        name="full-disk-blocks-a-cancel",
        file="botkit/chain/transactions/machine.py",
        old="if record.urgent or rules.is_void(record.call):",
        new="if rules.is_void(record.call):",
        bots=QUOTER,
        consequence=(
            "A cancel must be journalled before it is sent, so offers stay live while the disk "
            "is full."
        ),
    ),
    Mutant(
        name="base-fee-is-read-only-once",
        file="botkit/chain/transactions/machine.py",
        old="base_fee_wei=head.base_fee_wei or state.base_fee_wei or 0,",
        new="base_fee_wei=state.base_fee_wei or head.base_fee_wei or 0,",
        bots=QUOTER,
        consequence=(
            "The first base fee ever seen is kept, through restarts too. Once the real one has "
            "more than doubled, every transaction is signed below it and climbs only 10% a bump, "
            "so in a fee spike well under the ceiling a cancel takes minutes, with its offers live."
        ),
    ),
    Mutant(
        name="replacement-forgets-earlier-signatures",
        file="botkit/chain/transactions/machine.py",
        old="(*(before.record.signed if before else ()), signed),",
        new="(signed,),",
        bots=QUOTER,
        consequence=(
            "A nonce's record keeps only its newest hash. When a slow transaction is bid up or "
            "replaced and the earlier one is mined after all, no receipt is found: after 30 s the "
            "nonce is put down to a stranger, its gas goes uncounted, and a publish that succeeded "
            "fails as unknown, which halts quoting and cancels every market's offers."
        ),
    ),
    Mutant(
        name="replacement-keeps-the-old-tip",
        file="botkit/chain/transactions/fees.py",
        old="Fees(replacement_fee(old.max_fee_wei), replacement_fee(old.tip_wei))",
        new="Fees(replacement_fee(old.max_fee_wei), old.tip_wei)",
        bots=QUOTER,
        consequence=(
            "A bump of an ordinary transaction raises only its cap. Unless the suggested tip has "
            "itself risen 10%, a node that holds the first bid refuses each bump as underpriced. "
            "So a publish that is priced out stays stuck, with its market empty, until fees fall "
            "or its timeout halts quoting. The cancel that follows must outbid the inflated cap."
        ),
    ),
]
