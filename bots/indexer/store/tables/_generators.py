"""Generators, and what creates them."""

from sqlalchemy import BigInteger, Boolean, Column, Index, PrimaryKeyConstraint, Table

from bots.indexer.store.columns import Json, PlainText, Uint256
from bots.indexer.store.tables._schema import chain_id, metadata, public, sparse_index

transactions = Table(
    "transactions",
    metadata,
    chain_id(),
    Column("hash", PlainText, nullable=False, info=public("Hex"), doc="The transaction's hash."),
    Column(
        "block_number",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="The block that it is in.",
    ),
    Column(
        "block_timestamp",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="That block's time, in Unix seconds.",
    ),
    PrimaryKeyConstraint("hash", "chain_id"),
    Index("transactions_by_block_number", "block_number"),
)

# One row for each conditional order: an owner and its parameters.
generators = Table(
    "generators",
    metadata,
    chain_id(),
    Column(
        "event_id",
        PlainText,
        nullable=False,
        info=public("String"),
        doc="The generator's id. Ids sort by the time of the first creation.",
    ),
    Column(
        "owner",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The contract that owns the order: a Safe, or a proxy.",
    ),
    Column(
        "resolved_owner",
        PlainText,
        info=public("Hex"),
        doc="The user behind a proxy; otherwise the owner.",
    ),
    Column(
        "owner_address_type",
        PlainText,
        info=public("addressType"),
        doc="What kind of proxy the owner is, if it is one.",
    ),
    Column(
        "handler",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The contract that turns the parameters into orders.",
    ),
    Column(
        "salt",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="Tells apart generators with the same input.",
    ),
    Column(
        "static_input",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The handler's input, ABI-encoded.",
    ),
    Column(
        "hash",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The hash of the handler, the salt and the input.",
    ),
    Column(
        "order_type",
        PlainText,
        nullable=False,
        info=public("orderType"),
        doc="The handler's name, if it is a known one.",
    ),
    Column(
        "status",
        PlainText,
        nullable=False,
        info=public("orderStatus"),
        doc="Cancelled once removed; Completed once it can yield no more and all is decided.",
    ),
    Column(
        "decoded_params",
        Json,
        info=public("JSON"),
        doc="The input's fields. A TWAP's t0 is the start of its current run.",
    ),
    Column(
        "decode_error", PlainText, info=public("String"), doc="Why the input could not be decoded."
    ),
    Column(
        "tx_hash",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The transaction that first created it.",
    ),
    Column(
        "all_candidates_known",
        Boolean,
        nullable=False,
        info=public("Boolean"),
        doc="Whether every order that it can yield is stored.",
    ),
    Column(
        "next_check_block",
        BigInteger,
        info=public("BigInt"),
        doc="About the block at which it is next polled.",
    ),
    Column(
        "last_check_block",
        BigInteger,
        info=public("BigInt"),
        doc="The block at which it was last polled.",
    ),
    Column(
        "last_poll_result", PlainText, info=public("String"), doc="What its handler last answered."
    ),
    Column(
        "next_check_timestamp",
        BigInteger,
        info=public("BigInt"),
        doc="The time at which it is next polled.",
    ),
    Column(
        "consecutive_try_next_block",
        BigInteger,
        nullable=False,
        info=public("Int"),
        doc="How many polls in a row gave no order.",
    ),
    Column(
        "history_backfilled",
        Boolean,
        nullable=False,
        info=public("Boolean"),
        doc="Whether its past orders have been recovered from the orderbook.",
    ),
    Column(
        "updated_at_block",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="Rises whenever it or one of its orders changes. Sync by it.",
    ),
    Column(
        "additional_data",
        Json,
        info=public("JSON"),
        doc="A TWAP's executed amounts, summed over the parts of its current run.",
    ),
    Column(
        "merkle_root",
        PlainText,
        info=public("Hex"),
        doc="The Merkle root that it is, or last was, under. A single order has none.",
    ),
    Column("block_number", BigInteger, nullable=False, doc="The block of its first creation."),
    Column("creation_id", PlainText, nullable=False, doc="Its newest creation."),
    PrimaryKeyConstraint("event_id", "chain_id"),
    Index("generators_by_owner", "owner"),
    Index("generators_by_hash", "hash"),
    Index("generators_by_resolved_owner", "resolved_owner", "chain_id", "event_id"),
    Index("generators_by_tx_hash", "tx_hash"),
    Index("generators_by_block_number", "block_number"),
    Index("generators_by_status", "status", "chain_id", "event_id"),
    Index("generators_by_updated_at_block", "updated_at_block"),
)

# The same parameters can be created again. Each time is a row, and the generator names the newest.
creations = Table(
    "creations",
    metadata,
    chain_id(),
    Column(
        "id",
        PlainText,
        nullable=False,
        doc="The id of its log, with `@` and a block if a poll revealed it.",
    ),
    Column("generator_id", PlainText, nullable=False, doc="The generator that it created."),
    Column(
        "block_number", BigInteger, nullable=False, doc="The block with which it is rolled back."
    ),
    Column("time", BigInteger, nullable=False, doc="When it was created."),
    Column("start", Uint256, nullable=False, doc="When a TWAP's first part opens."),
    Column(
        "next_part",
        BigInteger,
        nullable=False,
        doc="The index of the first part that is not stored yet.",
    ),
    Column("renewed_block", BigInteger, nullable=False, doc="The last block that logged it."),
    Column("more_at", BigInteger, doc="When its next part is to be stored."),
    Column("verified_block", BigInteger, doc="The block at which the contract first confirmed it."),
    Column(
        "finished_block", BigInteger, doc="The block at which its handler said that it was over."
    ),
    Column("ended_block", BigInteger, doc="The block at which it was seen to have ended."),
    Column("ended_time", BigInteger, doc="That block's timestamp."),
    Column("ended_by", PlainText, doc="What ended it."),
    Column("root_id", PlainText, doc="The Merkle root that it is under."),
    Column("proof", Json, doc="The proof of that."),
    Column(
        "by_cabinet", Boolean, nullable=False, doc="Whether the contract's cabinet gives its start."
    ),
    Column("runs_until", BigInteger, doc="Its last order's validTo; none if it is polled."),
    Column("check_at", BigInteger, doc="Since when it awaits a check against the contract."),
    Column("poll_at", BigInteger, doc="When it is next polled."),
    PrimaryKeyConstraint("id", "chain_id"),
    Index("creations_by_generator_id", "generator_id"),
    Index("creations_by_block_number", "block_number"),
    Index("creations_by_renewed_block", "renewed_block"),
    Index("creations_by_verified_block", "verified_block"),
    Index("creations_by_finished_block", "finished_block"),
    Index("creations_by_ended_block", "ended_block"),
    Index("creations_by_more_at", "more_at"),
    sparse_index("creations_by_check_at", "check_at"),
    sparse_index("creations_by_root_id", "root_id"),
    sparse_index("creations_by_poll_at", "poll_at"),
)

# Each time that an owner sets its Merkle root.
merkle_roots = Table(
    "merkle_roots",
    metadata,
    chain_id(),
    Column(
        "event_id",
        PlainText,
        nullable=False,
        info=public("String"),
        doc="The id of its log. Ids sort by time.",
    ),
    Column(
        "owner",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The contract that set it: a Safe, or a proxy.",
    ),
    Column(
        "resolved_owner",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The user behind a proxy; otherwise the owner.",
    ),
    Column(
        "root",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The root. Zero withdraws the last one.",
    ),
    Column(
        "status",
        PlainText,
        nullable=False,
        info=public("merkleRootStatus"),
        doc="Active until the owner sets another. A zero root is Empty until then.",
    ),
    Column(
        "location",
        PlainText,
        nullable=False,
        info=public("String"),
        doc="Where the owner says that the proofs are, such as emitted, private or ipfs.",
    ),
    Column(
        "proofs",
        PlainText,
        nullable=False,
        info=public("merkleProofs"),
        doc="Only emitted ones are indexed. It is invalid if none of them leads to the root.",
    ),
    Column(
        "order_count",
        BigInteger,
        nullable=False,
        info=public("Int"),
        doc="How many generators its log proves. The root may hold more.",
    ),
    Column(
        "tx_hash", PlainText, nullable=False, info=public("Hex"), doc="The transaction that set it."
    ),
    Column(
        "block_number",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="That transaction's block.",
    ),
    Column(
        "block_timestamp",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="That block's time, in Unix seconds.",
    ),
    Column(
        "replaced_at_block",
        BigInteger,
        info=public("BigInt"),
        doc="The block in which the owner set another.",
    ),
    PrimaryKeyConstraint("event_id", "chain_id"),
    Index("merkle_roots_by_owner", "owner"),
    Index("merkle_roots_by_resolved_owner", "resolved_owner"),
    Index("merkle_roots_by_block_number", "block_number"),
    Index("merkle_roots_by_replaced_at_block", "replaced_at_block"),
)
