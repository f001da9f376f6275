"""How far the indexer has come, and what it has left to do. None of this is served."""

from sqlalchemy import BigInteger, Boolean, Column, PrimaryKeyConstraint, Table

from bots.indexer.store.columns import Json, PlainText
from bots.indexer.store.tables._schema import chain_id, metadata, sparse_index

# How far each chain is indexed.
cursors = Table(
    "cursors",
    metadata,
    chain_id(),
    Column("trail", Json, nullable=False, doc="The newest blocks indexed, to find a reorg by."),
    Column("start_block", BigInteger, nullable=False, doc="The first block indexed."),
    Column("block", BigInteger, doc="The newest block indexed."),
    Column("time", BigInteger, doc="That block's timestamp."),
    Column("head_block", BigInteger, nullable=False, doc="The newest block seen."),
    Column("head_time", BigInteger, nullable=False, doc="That block's timestamp."),
    Column("highest_block", BigInteger, nullable=False, doc="The highest `block` has ever been."),
    Column("rewinds", BigInteger, nullable=False, doc="How many rollbacks there have been."),
    Column("backfilled", Boolean, nullable=False, doc="Whether `block` has reached the head."),
    Column("overlap", Json, doc="The blocks still to be read a second time."),
    Column("sources", Json, doc="The contracts whose logs have been read, by subject."),
    Column("caught_up_at", BigInteger, doc="The head's time when it was last found far ahead."),
    Column(
        "swept_at", BigInteger, doc="The time of the block at which removals were last looked for."
    ),
    PrimaryKeyConstraint("chain_id"),
)

# Which process may write each chain; see writers.py.
writers = Table(
    "writers",
    metadata,
    chain_id(),
    Column("epoch", BigInteger, nullable=False, doc="How many times a writer has taken over."),
    PrimaryKeyConstraint("chain_id"),
)

# How far each owner's listing at the orderbook is read. See `policies.listings`.
listings = Table(
    "listings",
    metadata,
    chain_id(),
    Column("owner", PlainText, nullable=False, doc="The owner."),
    Column("requests", BigInteger, nullable=False, doc="How often it has been asked for."),
    Column("back_to", BigInteger, doc="The oldest creation date that a request needs."),
    Column("owed_at", BigInteger, doc="Since when something is missing without it."),
    Column("retry_at", BigInteger, doc="The clock time at which a page is next read."),
    Column("failures", BigInteger, nullable=False, doc="How often that page has failed."),
    Column("bookmark", PlainText, doc="An order below which all has been read."),
    Column(
        "offset", BigInteger, nullable=False, doc="Where the pass that is under way has got to."
    ),
    Column("pass_requests", BigInteger, nullable=False, doc="What `requests` was when it began."),
    Column("pass_bookmark", PlainText, doc="The bookmark that it will leave."),
    Column("met_bookmark", Boolean, nullable=False, doc="Whether it has come to the last pass's."),
    Column("refused", Boolean, nullable=False, doc="Whether it keeps failing while others work."),
    PrimaryKeyConstraint("owner", "chain_id"),
    sparse_index("listings_by_retry_at", "retry_at"),
    sparse_index("listings_by_owed_at", "owed_at"),
)

# Ranges of blocks behind the cursor whose logs are still to be read.
scans = Table(
    "scans",
    metadata,
    chain_id(),
    Column(
        "id",
        PlainText,
        nullable=False,
        doc="Empty for the one that readiness waits for; else a recheck's id.",
    ),
    Column("subjects", Json, nullable=False, doc="Which logs to read."),
    Column("owners", Json, doc="Whose, if not everyone's."),
    Column("next_block", BigInteger, nullable=False, doc="The first block still to read."),
    Column("last_block", BigInteger, nullable=False, doc="The last."),
    PrimaryKeyConstraint("id", "chain_id"),
)

# Requests from `botkit indexer recheck`, which any process may insert for the writer.
rechecks = Table(
    "rechecks",
    metadata,
    chain_id(),
    Column("id", PlainText, nullable=False, doc="Ids sort by time."),
    Column("owner", PlainText, doc="An owner, or the user behind some."),
    Column("generator_id", PlainText, doc="Or a generator."),
    Column("first_block", BigInteger, doc="Or the first block of a range."),
    Column("last_block", BigInteger, doc="And its last."),
    Column("done_through", PlainText, doc="The last generator dealt with."),
    PrimaryKeyConstraint("id", "chain_id"),
)
