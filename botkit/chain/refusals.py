"""What a JSON-RPC error means. Providers reuse each other's codes, so the wording comes first."""

import re
from typing import Any

from botkit.reads.errors import Kind
from botkit.reads.http import Refusal

# In order: "credits limited to 6000/sec" is a rate, "limited to a 10,000 range" is not.
_WORDINGS: tuple[tuple[Kind, str], ...] = (
    ("reverted", r"revert|invalid opcode|out of gas"),
    ("quota", r"monthly|quota"),
    ("rate_limit", r"rate.?limit|request limit|per second|/sec|too many requests|request count"),
    ("batch_size", r"batch"),
    (
        "lagging",
        r"header .*not found|unknown block|block .*not found|could not be found"
        r"|beyond current head|blockoutofrange|not .*canonical|resource not found",
    ),
    ("pruned", r"missing trie node|pruned|historical state"),
)
_LOG_RANGE = r"range|too many|too large|more than|max results|exceeds? limit|size exceeded"
_NEVER_TAKEN = (-32600, -32601, -32602, -32700)
_RATE_CODES = (429, -32005, -32007, -32012, -32016)


def classify(error: Any, method: str) -> Refusal:
    """The kind of a JSON-RPC `error` object, in answer to `method`."""
    code, message = error.get("code"), str(error.get("message"))[:500].lower()
    code = code if type(code) is int and abs(code) < 2**31 else None
    if code == 3:
        return Refusal("reverted", code)
    for kind, wording in _WORDINGS:
        if re.search(wording, message):
            return Refusal(kind, code)
    if method == "eth_getLogs" and re.search(_LOG_RANGE, message):
        return Refusal("log_range", code)
    if "MissingTrieNode" in str(error.get("data")):
        return Refusal("pruned", code)
    if code in _RATE_CODES:
        return Refusal("rate_limit", code)
    return Refusal("rejected" if code in _NEVER_TAKEN else "rpc", code)
