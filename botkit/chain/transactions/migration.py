"""From journal format 1, whose nonces belonged to no account, to format 2."""

import json
import sqlite3

from botkit.abi import from_hex, keccak, recover, to_hex


def key_nonces_by_account(db: sqlite3.Connection) -> None:
    """Give each record to the chain and address that signed it. Raises `ValueError` if damaged."""
    import rlp  # imported late, since it brings a tenth of a second of other modules

    for key, value in db.execute(
        "SELECT key, value FROM records WHERE section = 'nonces'"
    ).fetchall():
        try:
            *unsigned, parity, r, s = rlp.decode(from_hex(json.loads(value)["raw"])[1:])
        except (rlp.RLPException, LookupError, TypeError):
            raise ValueError(f"nonce {key} is damaged") from None
        signature = r.rjust(32, b"\0") + s.rjust(32, b"\0") + bytes([27 + int.from_bytes(parity)])
        address = recover(keccak(b"\x02", rlp.encode(unsigned)), signature)
        if address is None:
            raise ValueError(f"nonce {key} is damaged")
        new_key = f"{int.from_bytes(unsigned[0])}:{to_hex(address)}:{key}"
        db.execute(
            "UPDATE records SET key = ? WHERE (section, key) = ('nonces', ?)", [new_key, key]
        )
