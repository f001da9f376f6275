"""Groups that Morpho's own quoter made for this maker. Its files are read, and never changed."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from botkit import emit
from botkit.abi import checksummed, from_hex, keccak, to_hex
from botkit.ops import CommandFailed
from bots.quoter.config import Essentials
from bots.quoter.ledger.store import Ledger
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.market import MAX_CAP
from bots.quoter.policies import Group, Publication
from bots.quoter.policies.state import NEVER

FOLDER = "morpho-quoter-bot"
_VERSIONS = range(1, 8)
_MOST_BYTES = 16 * 2**20


def adopt(config: Essentials, state_home: Path, ledger: Ledger, *, emergency: bool) -> None:
    """Journal those groups as the bot's own. They never expire, so it cancels them first.

    Raises `CommandFailed` if a state file cannot be read, except in an `emergency`.
    """
    ladder = [entry.market_id for entry in config.entries if entry.limits.strategy == "ladder"]
    maker, folder = config.maker.address, state_home / FOLDER
    caps = dict.fromkeys(config.markets.v0_offer_group_ids if config.markets else (), MAX_CAP)
    for read, market_ids in (
        (ladder_groups, ladder or config.allowlist),
        (bootstrap_groups, config.allowlist),
    ):
        try:
            caps |= read(folder, config.chain.id, maker, market_ids)
        except CommandFailed as failure:
            if not emergency:
                raise
            emit("journal.damaged", str(failure), "error")
    _report_kernel_ledgers(folder, config.chain.id)
    owned = {
        group.id for known in ledger.all() if known.kind != "unknown" for group in known.groups
    }
    # Their terms do not matter, as nothing is published until they are gone.
    groups = tuple(
        Group.to_cancel(group_id, cap) for group_id, cap in caps.items() if group_id not in owned
    )
    if groups:
        key = keccak(*(group.id for group in groups))
        ledger.note(Publication(key=key, kind="adopted", markets=(), groups=groups, expiry=NEVER))


def ladder_groups(
    folder: Path, chain_id: int, maker: bytes, market_ids: Sequence[bytes]
) -> dict[bytes, int]:
    """Each group's cap, by id, from the ladder's files of every generation."""
    owner = {"maker": checksummed(maker)}
    groups = dict[bytes, int]()
    if chain_id == BASE.chain_id:  # files had no chain in their names while there was no other
        by_markets = {"strategy": "ladder", **owner, "marketIds": sorted(map(to_hex, market_ids))}
        groups = _read(_path(folder, {"strategy": "ladder", **owner}), _ladder)
        groups = groups or _read(_path(folder, by_markets), _ladder)
    by_chain = {"strategy": "ladder", "chainId": chain_id, **owner}
    return groups | _read(_path(folder, by_chain), _ladder)


def bootstrap_groups(
    folder: Path, chain_id: int, maker: bytes, market_ids: Sequence[bytes]
) -> dict[bytes, int]:
    """As `ladder_groups`, from the bootstrap's files."""
    strategy = {"maker": checksummed(maker), "marketIds": sorted(map(to_hex, market_ids))}
    groups = _read(_path(folder, strategy), _bootstrap) if chain_id == BASE.chain_id else {}
    return groups | _read(_path(folder, {"chainId": chain_id, **strategy}), _bootstrap)


def _report_kernel_ledgers(folder: Path, chain_id: int) -> None:
    """Warn of every ledger of Morpho's quoter 1.0 on this chain.

    Each file is named for its signer, which may be any delegate, so its maker cannot be told.
    """
    for path in sorted(folder.glob(f"kernel-{chain_id}-0x{'[0-9a-f]' * 40}.json")):
        message = (
            f"{path} is a ledger of Morpho's quoter 1.0, which is not adopted; if it is this"
            " maker's, stop that quoter, and `invalidate` any offers that it left"
        )
        emit("adoption.skipped", message, "warning", path=str(path))


def _path(folder: Path, strategy: object) -> Path:
    return folder / f"{to_hex(keccak(json.dumps(strategy, separators=(',', ':')).encode()))}.json"


def _read(path: Path, parse: Any) -> dict[bytes, int]:
    try:
        if not path.exists():
            return {}
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError("too large")
        return {from_hex(id_, 32): cap for id_, cap in parse(json.loads(path.read_bytes()))}
    except (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        remedy = "move it away, and put any live groups in markets.v0OfferGroupIds"
        raise CommandFailed(f"{path} is not a state file that can be read; {remedy}") from None


def _size(record: Any) -> int:
    """A rung's or an offer's cap, in units or in assets, whichever its group is capped in."""
    return int(record["units"] if "units" in record else record["assets"])


def _ladder(state: Any) -> Iterator[tuple[str, int]]:
    if state["version"] not in _VERSIONS:
        raise ValueError("unknown version")
    for publication in state["publications"]:
        for group in publication["groups"]:
            rungs = {rung["index"]: _size(rung) for rung in publication["quote"][group["side"]]}
            yield group["groupId"], sum(rungs[index] for index in group["rungIndexes"])


def _bootstrap(state: Any) -> Iterator[tuple[str, int]]:
    if state["version"] not in _VERSIONS:
        raise ValueError("unknown version")
    lists = ["groupIds"] if state["version"] == 1 else ["confirmedGroupIds", "reservedGroupIds"]
    caps = {offer["groupId"]: _size(offer) for offer in state.get("offers", [])}
    return ((id_, caps.get(id_, MAX_CAP)) for name in lists for id_ in state[name])
