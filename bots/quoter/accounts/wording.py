"""The accounts' figures, as people read them."""


def percent(bps: float | None) -> str:
    return "" if bps is None else f"{bps / 100:.2f}%"


def ether(wei: int) -> str:
    return f"{wei // 10**18}.{wei % 10**18 // 10**9:09} ETH"
