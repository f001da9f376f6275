"""The random acts of owners, solvers and impostors during a drill."""

from collections.abc import Callable, Container, Iterator
from random import Random

from attrs import define, evolve, field

from bots.indexer.cow import contracts
from bots.indexer.cow.handlers import HANDLERS
from bots.indexer.cow.orders import owner_of
from bots.indexer.cow.params import Params
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.market import Generator, Market

USUAL_MIX = {"create": 24, "fill": 36, "trade in passing": 5, "balance": 5, "removal": 8}
USUAL_MIX |= {"again": 4, "root": 6, "shed": 3, "flash loan": 3, "forgery": 2, "decoy": 4}
_LOAN_TAKERS = [bytes([0xAB] * 19 + [number]) for number in range(6)]
_SELLING_A_BALANCE = (
    HANDLERS["TradeAboveThreshold"],
    HANDLERS["PerpetualSwap"],
    stand_ins.UNKNOWN_HANDLER,
)


@define
class Traders:
    """Does one random act at a time. `mix` gives the weight of each kind of act.

    A new generator or root gets a new owner, so that a removal can be traced to it by its owner.
    """

    market: Market
    rng: Random
    salts: Iterator[int]
    mix: dict[str, int] = field(factory=USUAL_MIX.copy)
    _last_root: tuple[bytes, list[Params]] | None = field(default=None, init=False)
    """The last root's owner, and the generators whose proofs it emitted."""

    def crowd_the_past(self) -> None:
        """Put a log in each of many blocks, so that some are at the ends of ranges, and trade.

        Sometimes there is also a TWAP with more parts than one lookup may ask for.
        """
        rng, node = self.rng, self.market.node
        if rng.random() < 0.3:
            self.market.create(rng.randbytes(20), stand_ins.twap(next(self.salts), n=135, t=60))
        for number in range(33):
            if number % 3 == 0:
                self.act()
            node.transact(rng.randbytes(20), stand_ins.build_shed(rng.randbytes(20)))

    def act(self) -> None:
        acts: dict[str, Callable[[], object]] = {
            "create": self.create,
            "fill": self._fill,
            "trade in passing": self._trade_in_passing,
            "balance": self._change_a_balance,
            "removal": lambda: self.market.remove(self._recent()),
            "again": self._create_again,
            "root": self._set_root,
            "shed": self._build_shed,
            "flash loan": self._take_a_loan,
            "forgery": self._forge_an_adapter,
            "decoy": self._decoy,
        }
        (name,) = self.rng.choices(list(self.mix), list(self.mix.values()))
        acts[name if self.market.generators else "create"]()

    def create(self) -> None:
        """Create a generator. One that depends on its owner's balance may start unfunded."""
        params, owner = self._params(), self.rng.randbytes(20)
        if params.handler != HANDLERS["TWAP"] and self.rng.random() < 0.3:
            self.market.hold(owner, 0)
        self.market.create(owner, params)

    def _change_a_balance(self) -> None:
        owner = self._recent((*_SELLING_A_BALANCE, HANDLERS["GoodAfterTime"])).owner
        self.market.hold(owner, self.rng.choice([0, *self.rng.sample(range(500, 2000), 4)]))

    def _recent(self, handlers: Container[bytes] = ()) -> Generator:
        """One of the newest generators, with one of these handlers if there is any."""
        generators = list(self.market.generators.values())
        suitable = [generator for generator in generators if generator.params.handler in handlers]
        return self.rng.choice(suitable[-3:] or generators[-6:])

    def _params(self) -> Params:
        rng, salt, time = self.rng, next(self.salts), self.market.node.head.timestamp
        seconds = rng.choice([300, 600, 1800])
        match rng.choices(["twap", "stop", "keeper", "perpetual", "threshold"], [10, 2, 3, 2, 3]):
            case ["twap"]:
                start = rng.choice([0, 0, time + rng.randint(-300, 300)])
                count = rng.choice([2, 2, 2, 3, 3, 3, 4, 6, 18])
                return stand_ins.twap(salt, n=count, t=rng.choice([120, 300, 900]), t0=start)
            case ["stop"]:
                sells, triggered = rng.random() < 0.5, rng.random() < 0.8
                end = time + seconds
                return stand_ins.stop_loss(salt, valid_to=end, sells=sells, triggered=triggered)
            case ["keeper"]:
                start = time + rng.choice([0, 100])
                return stand_ins.good_after_time(salt, start=start, end=start + 2 * seconds)
            case ["perpetual"]:
                return stand_ins.perpetual_swap(salt, bucket_seconds=seconds)
        params = stand_ins.trade_above_threshold(salt, bucket_seconds=seconds)
        without_code = rng.randbytes(20)
        handlers = [params.handler, stand_ins.UNKNOWN_HANDLER, without_code]
        return evolve(params, handler=rng.choices(handlers, [6, 3, 1])[0])

    def _fill(self) -> None:
        rng = self.rng
        percent, delay = rng.choice([40, 40, 100, 100, 100, 0]), rng.choice([0, 20, 60])
        self.market.fill(self._recent(), percent, delay=delay, price=rng.choice([450, 460]))

    def _trade_in_passing(self) -> None:
        generator = self._recent(_SELLING_A_BALANCE)
        self.market.fill_in_passing(generator, self.rng.randint(2000, 3000))

    def _create_again(self) -> None:
        if not (generator := self._recent()).proof:
            self.market.create(generator.owner, generator.params)

    def _set_root(self) -> None:
        """A first root or the next, which may keep an order that the last emitted, or have none."""
        rng = self.rng
        location = rng.choice(["emitted", "emitted", "emitted", "private", "ipfs"])
        owner, tree = rng.randbytes(20), [self._params() for _ in range(rng.randint(1, 3))]
        if self._last_root and rng.random() < 0.6:
            owner, emitted = self._last_root
            kept = emitted[-1:] if location == "emitted" else []
            tree = rng.choice([tree, kept + tree[1:], []])
        self._last_root = owner, tree if location == "emitted" else []
        self.market.set_root(owner, tree, location)

    def _build_shed(self) -> None:
        """An owner that is already stored turns out to be a proxy."""
        rng = self.rng
        shed = rng.choice([self._recent().owner, rng.choice(_LOAN_TAKERS)])
        build = stand_ins.build_shed(shed, rng.choice(contracts.SHED_FACTORIES))
        self.market.node.queue(rng.randbytes(20), build)

    def _take_a_loan(self) -> None:
        rng, which = self.rng, self.rng.randrange(len(contracts.ADAPTER_FACTORIES))
        known = [addresses[which] for addresses in contracts.ADAPTER_TYPES.values()]
        self.market.solver.flash_loan(
            rng.choice(_LOAN_TAKERS),
            factory=contracts.ADAPTER_FACTORIES[which],
            implementation=rng.choice([*known, stand_ins.UNKNOWN_ADAPTER]),
        )

    def _forge_an_adapter(self) -> None:
        """A forged adapter names a victim as its user, and creates an order that seems theirs."""
        code = self.rng.choice([contracts.ADAPTER_TYPES["DebtSwap"][0], stand_ins.IMPOSTOR_ADAPTER])
        uid = self.market.solver.flash_loan(
            self._recent().owner, factory=stand_ins.IMPOSTOR_ADAPTER_FACTORY, implementation=code
        )
        self.market.create(owner_of(uid), stand_ins.twap(next(self.salts), n=2))

    def _decoy(self) -> None:
        """Logs that look like those of interest, and are not."""
        market, stranger = self.market, self.rng.randbytes(20)
        match self.rng.randrange(3):
            case 0:
                create = stand_ins.create(stand_ins.twap(next(self.salts)))
                market.node.queue(stranger, evolve(create, to=stand_ins.IMPOSTOR_COW))
                build = stand_ins.build_shed(self._recent().owner, stand_ins.IMPOSTOR_FACTORY)
                market.node.queue(stranger, build)
            case 1:
                market.solver.swap(stranger, solver=contracts.FLASH_LOAN_ROUTER)
                market.solver.flash_loan(stranger, solver=stranger)
            case _:
                market.solver.swap(self._recent().owner)
