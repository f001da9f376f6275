"""Asking for owners' listings to be read, and for old blocks to be scanned."""

from collections.abc import Collection, Sequence

from attrs import frozen

from bots.indexer.policies import Listing, Scan
from bots.indexer.policies.listings import requested
from bots.indexer.policies.scans import OWED, Subject, widened
from bots.indexer.store.rows import Rows
from bots.indexer.store.tables import listings, scans


@frozen
class ListingRequest:
    """As `policies.listings.requested` takes it."""

    owner: str
    owed_at: int
    back_to: int | None = None


def for_listings(rows: Rows, wanted: Sequence[ListingRequest]) -> None:
    """Have these owners' listings read."""
    stored = rows.among(Listing, listings.c.owner, [request.owner for request in wanted])
    by_owner = {listing.owner: listing for listing in stored}
    known = set(by_owner)
    for request in wanted:
        listing = by_owner.get(request.owner) or Listing(request.owner)
        by_owner[request.owner] = requested(listing, request.owed_at, request.back_to)
    rows.update(listings, [by_owner[owner] for owner in sorted(known)])
    rows.insert(listings, [by_owner[owner] for owner in sorted(by_owner.keys() - known)])


def owed_scan(rows: Rows) -> Scan | None:
    """The scan that readiness waits for, if there is one."""
    return next(iter(rows.among(Scan, scans.c.id, [OWED])), None)


def for_scan(rows: Rows, subjects: Collection[Subject], blocks: range) -> None:
    """Have these logs of these blocks read. The database is incomplete until they are."""
    if subjects and blocks:
        owed = owed_scan(rows)
        save = rows.update if owed else rows.insert
        save(scans, [widened(owed, subjects, blocks)])
