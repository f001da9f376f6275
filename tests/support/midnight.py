"""Midnight's values from the vectors' JSON, and its real contracts on anvil."""

import re

from botkit.abi import MULTICALL3, Call, Contract, decode, from_hex, keccak, selector, to_hex, words
from botkit.testing import Node
from bots.quoter.midnight.contracts import SET_CONSUMED
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.market import COLLATERAL_TYPE, MARKET_ABI, MARKET_TYPE, Collateral, Market
from bots.quoter.midnight.offers import OFFER_ABI, OFFER_TYPE, Offer
from bots.quoter.sandbox.stand_ins import TAKER, StandIns, touch
from tests.support import ROOT
from tests.support.npm import npm_file


def market_of(json):
    collaterals = tuple(
        Collateral(
            from_hex(c["token"]), int(c["lltv"]), int(c["liquidationCursor"]), from_hex(c["oracle"])
        )
        for c in json["collateralParams"]
    )
    addresses = (from_hex(json[name]) for name in ("midnight", "loanToken"))
    gates = (from_hex(json[name]) for name in ("enterGate", "liquidatorGate"))
    terms = int(json["maturity"]), int(json["rcfThreshold"])
    return Market(int(json["chainId"]), *addresses, collaterals, *terms, *gates)


def snake(name):
    return re.sub("[A-Z]", lambda match: "_" + match[0].lower(), name)


def argument(value):
    """A value of the vectors', as a call takes it."""
    if isinstance(value, list):
        return [argument(member) for member in value]
    if isinstance(value, str):
        return from_hex(value) if value.startswith("0x") else int(value)
    return value


def offer_of(json, markets):
    fields = {snake(name): argument(text) for name, text in json.items() if name != "market"}
    fields["receiver"] = fields.pop("receiver_if_maker_is_seller")
    return Offer(market=market_of(markets[json["market"]]), **fields)


def stand_in(market, genesis_time):
    """A node with the stand-in contracts and this market, that seals a block a second."""
    node = Node(market.chain_id, block_seconds=1, genesis_time=genesis_time)
    StandIns(node).install()
    node.transact(TAKER, touch(market))
    return node


def _swaps():
    """The published bytecode predates uint128 caps. The ABI bytes are alike, but these differ."""
    take = f"take({OFFER_ABI},bytes,uint256,address,address,address,bytes)"
    tail = COLLATERAL_TYPE + MARKET_TYPE
    trees = [
        b"OfferTree(Offer" + b"[2]" * n + b" offerTree)" + tail + OFFER_TYPE for n in range(21)
    ]
    pairs = [(selector(s.replace("uint128", "uint256")), selector(s)) for s in (take, SET_CONSUMED)]
    pairs.append((from_hex("0x73fc0c39"), selector(f"isRatified({OFFER_ABI},bytes,address)")))
    pairs += [
        (keccak(t.replace(b"uint128", b"uint256")), keccak(t)) for t in (OFFER_TYPE + tail, *trees)
    ]
    return [(old.hex(), new.hex()) for old, new in pairs]


def _install(anvil, name, address, arguments=b""):
    code = npm_file("@morpho-dev/router@1.9.1", f"dist/evm/bytecode/{name}.txt").strip()
    for old, new in (swaps := _swaps()):
        code = code.replace(old, new)
    created = anvil.transact(TAKER, Call(b"", from_hex(code) + arguments, name, bytes))
    runtime = anvil("eth_getCode", created["contractAddress"], "latest")
    # The old hash for height 0 was pushed as 31 bytes, so the new one goes in a stub at the end.
    old, new = swaps[4]
    if (push := f"507e{old[2:]}9056") in runtime:
        jump = f"61{len(from_hex(runtime)) + 33:04x}56".ljust(len(push), "0")
        runtime = runtime.replace(push, jump) + "00" * 33 + f"5b507f{new}9056"
    anvil("anvil_setCode", to_hex(address), runtime)


def install_midnight(anvil, market, maker, cash):
    """Morpho's own Midnight, Mempool and ratifiers, and Multicall3, with stand-in tokens."""
    _install(anvil, "morpho", BASE.midnight)
    anvil(
        "anvil_setStorageAt", to_hex(BASE.midnight), "0x9", to_hex(words(TAKER))
    )  # the configurator
    _install(anvil, "mempool", BASE.mempool)
    _install(anvil, "multicall3", MULTICALL3)
    _install(anvil, "ecrecoverRatifier", BASE.ecrecover, words(BASE.midnight))
    _install(anvil, "setterRatifier", BASE.setter, words(BASE.midnight))
    (collateral,), midnight = market.collaterals, Contract(BASE.midnight)
    token = (ROOT / "bots/quoter/sandbox/contracts/token.hex").read_text().strip()
    anvil("anvil_setCode", to_hex(collateral.oracle), f"0x7f{10**39:064x}5f5260205ff3")
    for address, owner, amount in [
        (market.loan_token, maker, cash),
        (market.loan_token, TAKER, 10**15),
        (collateral.token, TAKER, 10**12),
    ]:
        anvil("anvil_setCode", to_hex(address), token)
        anvil.transact(owner, Contract(address).call("mint(address,uint256)", owner, amount))
        anvil.transact(
            owner, Contract(address).call("approve(address,uint256)", BASE.midnight, 2**255)
        )
    (struct,) = decode(MARKET_ABI, words(32) + market.encoded)
    for call in [
        midnight.call("enableLltv(uint256)", collateral.lltv),
        midnight.call("enableLiquidationCursor(uint256)", collateral.liquidation_cursor),
        midnight.call("setFeeSetter(address)", TAKER),
        touch(market),
        midnight.call(
            f"supplyCollateral({MARKET_ABI},uint256,uint256,address)", struct, 0, 10**12, TAKER
        ),
    ]:
        anvil.transact(TAKER, call)
    for ratifier in (BASE.ecrecover, BASE.setter):
        anvil.transact(
            maker, midnight.call("setIsAuthorized(address,bool,address)", ratifier, True, maker)
        )


class AnvilChain:
    """anvil, as the sandbox's API needs a chain."""

    def __init__(self, anvil):
        self.anvil = anvil
        self.read = anvil.read

    def time(self):
        return int(self.anvil("eth_getBlockByNumber", "latest", False)["timestamp"], 16)

    def published(self):
        logs = self.anvil("eth_getLogs", {"fromBlock": "0x0", "address": to_hex(BASE.mempool)})
        return [
            (int(log["blockTimestamp"], 16), decode("bytes", from_hex(log["data"]))[0])
            for log in logs
        ]
