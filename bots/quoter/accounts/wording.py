"""The accounts' figures, as people read them."""

from time import gmtime, strftime

from attrs import frozen

from bots.quoter.midnight.deployments import DEPLOYMENTS


@frozen
class Denomination:
    """How amounts of the loan token are shown: USDC in dollars, and any other token raw."""

    name: str
    decimals: int

    @classmethod
    def of(cls, token: bytes) -> "Denomination":
        is_usdc = any(token == deployment.usdc for deployment in DEPLOYMENTS.values())
        return cls("USDC", 6) if is_usdc else cls("raw loan tokens", 0)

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
    """A length of time in its two largest units, such as `3 h 20 min`."""
    minutes, hours, days = seconds // 60, seconds // 3600, seconds // 86_400
    if days:
        return f"{days} d {hours % 24} h"
    return f"{hours} h {minutes % 60} min" if hours else f"{minutes} min {seconds % 60} s"


def iso_time(time: int) -> str:
    return strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(time))
