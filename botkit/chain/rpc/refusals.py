"""What a JSON-RPC error probably means.

Providers reuse each other's codes, so the wording comes first. A wording is only a shortcut: an
error that matches none is explained by what the endpoint does next.
"""

import re
from contextlib import suppress
from typing import Any

from attrs import field, frozen

from botkit.abi import from_hex
from botkit.reads.errors import Kind

_EVM_FAILURE = (
    r"revert(ed)?\b|invalid ?(fe)?opcode|invalid ?(jump|instruction)|bad ?(jump|instruction)"
    r"|out ?of ?gas|stack ?(under|over)flow|stack limit|evm error|vm (exception|execution error)"
    r"|write protection|static ?call|return data out of bounds|outofoffset"
    r"|max call depth|call ?too ?deep"
    r"|gas required exceeds|gas uint64 overflow"
)
_LOW_BID = r"underpriced|could not replace|(fee|tip|price).*(too ?low|less than|below)"
_LOG_RANGE = r"range|too many|too large|more than|max results|exceeds? limit|size exceeded"
_LAGGING = (
    r"header .*not found|unknown block|block .*not found|could not be found"
    r"|beyond current head|blockoutofrange|not .*canonical|resource not found|invalid block range"
)
_NO_METHOD = r"method .*(not (found|supported|allowed|available|whitelisted)|does not exist)"
_OWN_TROUBLE = r"internal|time(d )?out|unavailable|upstream|gateway|busy|overload|try again"

# The first match wins: "credits limited to 6000/sec" is a rate, and "limited to a 10,000 range" is
# not. Each row is a kind, its wordings, and the methods that it applies to, if not to all.
_WORDINGS: tuple[tuple[Kind, str, tuple[str, ...]], ...] = (
    ("reverted", _EVM_FAILURE, ("eth_call", "eth_estimateGas")),
    ("underpriced", _LOW_BID, ("eth_sendRawTransaction",)),
    ("nonce_used", r"nonce.{0,12}(too low|used)|oldnonce", ("eth_sendRawTransaction",)),
    ("rate_limit", r"per (\d+ )?(second|minute)|/sec|/min|throughput|\b[qr]ps\b", ()),
    ("quota", r"monthly|quota", ()),
    ("rate_limit", r"rate.?limit|request limit|too many requests|request count", ()),
    ("batch_size", r"batch", ()),
    ("lagging", _LAGGING, ()),
    ("pruned", r"missing ?trie ?node|pruned|historical state|history .*not available", ()),
    ("log_range", _LOG_RANGE, ("eth_getLogs",)),
    ("unsupported", _NO_METHOD, ()),
)
_CODES: dict[int | None, Kind] = {
    -32601: "unsupported",
    **dict.fromkeys((-32600, -32602, -32700), "rejected"),
    **dict.fromkeys((429, -32005, -32007, -32012, -32016), "rate_limit"),
}


@frozen
class RpcError:
    """A JSON-RPC error, without its words.

    `suggested_blocks` is a range of logs that the node says it would serve. `already_known` is a
    node's answer to a transaction that it has in its pool.
    """

    kind: Kind
    code: int | None = None
    revert_data: bytes = field(default=b"", repr=False)
    suggested_blocks: int | None = None
    already_known: bool = False


class NonAnswer(Exception):
    """Raised by a parser whose result is well formed and still no answer, such as a null header."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind


def classify(error: Any, method: str) -> RpcError:
    """What a JSON-RPC `error` means, in answer to `method`. Some nodes send only a string."""
    error = error if isinstance(error, dict) else {"message": error}
    code, data = error.get("code"), error.get("data")
    code = code if type(code) is int and abs(code) < 2**31 else None
    words = f"{str(error.get('message'))[:500]} {str(data or '')[:500]}".lower()
    has_revert_data = code == 3 and bool(_revert_data(data))
    kind = "reverted" if has_revert_data else _kind(code, words, method)
    return RpcError(
        kind,
        code,
        revert_data=_revert_data(data) if kind == "reverted" else b"",
        suggested_blocks=_suggested_blocks(words) if kind == "log_range" else None,
        already_known=bool(re.search(r"already.?(known|exists|imported)", words)),
    )


def _kind(code: int | None, words: str, method: str) -> Kind:
    for kind, wordings, methods in _WORDINGS:
        if (not methods or method in methods) and re.search(wordings, words):
            return kind
    if code == -32005 and method == "eth_getLogs":
        return "rpc"  # that code is for a rate, and for a range too
    if code in _CODES:
        return _CODES[code]
    return "internal" if re.search(_OWN_TROUBLE, words) else "rpc"


def _revert_data(data: object) -> bytes:
    """Nodes give it bare, after a word such as "Reverted", or inside an object."""
    text = data.get("data") if isinstance(data, dict) else data
    with suppress(ValueError):
        return from_hex(str(text).rpartition(" ")[2])
    return b""


def _suggested_blocks(words: str) -> int | None:
    if ends := re.search(r"\[(0x[0-9a-f]{1,16}), ?(0x[0-9a-f]{1,16})\]", words):
        return int(ends[2], 16) - int(ends[1], 16) + 1
    if ends := re.search(r"range (\d{1,18})-(\d{1,18})", words):
        return int(ends[2]) - int(ends[1]) + 1
    if "range" in words and "result" not in words:  # "range 9000 exceeds limit of 500"
        numbers = re.findall(r"\b\d{1,9}\b", re.sub(r"(?<=\d),(?=\d{3})", "", words))
        return min(map(int, numbers), default=None)
    return None
