"""The accounts' figures, as people read them."""

from datetime import UTC, datetime

from attrs import frozen

from bots.quoter.display import Amounts


@frozen
class Denomination:
    """How amounts of the loan token are shown: USDC in dollars, and any other token raw."""

    name: str
    decimals: int

    @classmethod
    def of(cls, token: bytes) -> "Denomination":
        return cls("USDC", 6) if Amounts(token)(0).endswith("USDC") else cls("raw loan tokens", 0)

    def __call__(self, raw: int, places: int = 2) -> str:
        places = min(places, self.decimals)
        step = 10 ** (self.decimals - places)
        rounded = (abs(raw) + step // 2) // step
        whole, fraction = divmod(rounded, 10**places)
        sign = "-" if raw < 0 and rounded else ""
        return f"{sign}{whole:,}.{fraction:0{places}}" if places else f"{sign}{whole:,}"


def percent(bps: float | None) -> str:
    return "" if bps is None else f"{bps / 100:.2f}%"


def ether(wei: int, places: int = 9) -> str:
    return f"{Denomination('ETH', 18)(wei, places)} ETH"


def duration(seconds: int) -> str:
    """In its two largest units."""
    minutes, hours, days = seconds // 60, seconds // 3600, seconds // 86_400
    if days:
        return f"{days} d {hours % 24} h"
    return f"{hours} h {minutes % 60} min" if hours else f"{minutes} min {seconds % 60} s"


def iso_time(time: int) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")
