"""The smallest offer that Morpho's API takes. The shape of its rules is only partly known."""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from math import ceil
from typing import Any

from attrs import define

from botkit.abi import to_hex
from bots.quoter.midnight.deployments import DEPLOYMENTS

_RULE = "min_offer_assets"  # and `min_offer_assets_usd`
_AMOUNT_KEYS = ("min_assets", "min_offer_assets", "assets", "amount", "min")
_TOKEN_KEYS = ("loan_token", "address", "token")
_USDC_PER_DOLLAR = 10**6


@define
class SizeFloor:
    """What the API has said of its size floor for one loan token. Anything odd is passed over.

    A refusal is exact, so it outranks the rules until they change.
    """

    _by_rules: int = 0
    _by_refusal: int = 0

    @property
    def assets(self) -> int:
        """The floor in raw loan tokens, or 0 while it is not known."""
        return self._by_refusal or self._by_rules

    def note_rules(self, rules: Iterable[Any], chain_id: int, loan_token: bytes) -> None:
        """Read the floor from the API's rules: in the token, or else in dollars taken as USDC."""
        rows = [
            row
            for row in _about_the_floor(rules, "type")
            if str(row.get("chain_id", chain_id)) == str(chain_id)
        ]
        amounts = [amount for row in rows for amount in _amounts(row, loan_token)]
        if not amounts and loan_token == DEPLOYMENTS[chain_id].usdc:
            texts = (str(row.get("usd_threshold")) for row in rows)
            dollars = (text for text in texts if re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,18})?", text))
            amounts = [ceil(Decimal(text) * _USDC_PER_DOLLAR) for text in dollars]
        if amounts and max(amounts) != self._by_rules:
            self._by_rules, self._by_refusal = max(amounts), 0

    def note_refusal(self, issues: Iterable[Any], loan_token: bytes) -> None:
        for issue in _about_the_floor(issues, "rule"):
            self._by_refusal = max(_amounts(issue, loan_token), default=self._by_refusal)


def _about_the_floor(rows: Iterable[Any], key: str) -> Iterator[Mapping[str, Any]]:
    return (row for row in rows if isinstance(row, dict) and str(row.get(key)).startswith(_RULE))


def _amounts(row: Mapping[str, Any], loan_token: bytes) -> Iterator[int]:
    """The amounts that a row gives for this token, itself or in an object or list that it holds."""
    inner = (value if isinstance(value, list) else [value] for value in row.values())
    for part in (row, *(item for items in inner for item in items if isinstance(item, dict))):
        if any(str(part.get(key)).lower() == to_hex(loan_token) for key in _TOKEN_KEYS):
            texts = (str(part.get(key)) for key in _AMOUNT_KEYS)
            yield from (int(text) for text in texts if re.fullmatch("[0-9]{1,38}", text))
