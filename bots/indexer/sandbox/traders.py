"""What others do during a drill, by chance."""

from collections.abc import Callable, Iterator
from random import Random

from attrs import define, evolve, field

from bots.indexer.cow import contracts
from bots.indexer.sandbox import venue
from bots.indexer.sandbox.market import Generator, Market

USUAL_MIX = {"twap": 22, "polled": 4, "fill": 50, "removal": 10, "again": 5}
USUAL_MIX |= {"shed": 4, "flash loan": 3, "decoy": 2}
_LOAN_TAKERS = [bytes([0xAB] * 19 + [number]) for number in range(6)]


@define
class Traders:
    """`mix` weighs their acts. Each generator has a new owner, so a removal is plainly its own."""

    market: Market
    rng: Random
    salts: Iterator[int]
    mix: dict[str, int] = field(factory=USUAL_MIX.copy)

    def crowd_the_past(self) -> None:
        """A log in each of many blocks, so that some are at the ends of ranges.

        Sometimes there is also a TWAP with more parts than one lookup may ask for.
        """
        rng, node = self.rng, self.market.node
        if rng.random() < 0.3:
            self.market.create(rng.randbytes(20), venue.twap(next(self.salts), n=135, t=60))
        for _ in range(33):
            node.transact(rng.randbytes(20), venue.build_shed(rng.randbytes(20)))

    def act(self) -> None:
        acts: dict[str, Callable[[], object]] = {
            "twap": self._create_twap,
            "polled": self._create_polled,
            "fill": self._fill,
            "removal": lambda: self.market.remove(self._recent()),
            "again": self._create_again,
            "shed": self._build_shed,
            "flash loan": lambda: self.market.solver.flash_loan(self.rng.choice(_LOAN_TAKERS)),
            "decoy": self._decoy,
        }
        (name,) = self.rng.choices(list(self.mix), list(self.mix.values()))
        acts[name if self.market.generators else "twap"]()

    def _recent(self) -> Generator:
        return self.rng.choice(list(self.market.generators.values())[-6:])

    def _create_twap(self) -> None:
        rng = self.rng
        start = rng.choice([0, 0, self.market.node.head.timestamp + rng.randint(-300, 300)])
        count, seconds = rng.choice([2, 2, 2, 3, 3, 3, 4, 6, 18]), rng.choice([120, 300, 900])
        params = venue.twap(next(self.salts), n=count, t=seconds, t0=start)
        self.market.create(rng.randbytes(20), params)

    def _create_polled(self) -> None:
        """Of a known type or not. A few never yield, for want of a balance or of a handler."""
        rng = self.rng
        params = venue.trade_above_threshold(
            next(self.salts),
            bucket_seconds=rng.choice([300, 600, 1800]),
            threshold=venue.BALANCE + 1 if rng.random() < 0.1 else 1,
        )
        handlers = [params.handler, venue.UNKNOWN_HANDLER, rng.randbytes(20)]
        (handler,) = rng.choices(handlers, [6, 3, 1])
        self.market.create(rng.randbytes(20), evolve(params, handler=handler))

    def _fill(self) -> None:
        percent, delay = self.rng.choice([40, 100, 100]), self.rng.choice([0, 20, 60])
        self.market.fill(self._recent(), percent, delay=delay)

    def _create_again(self) -> None:
        generator = self._recent()
        self.market.create(generator.owner, generator.params)

    def _build_shed(self) -> None:
        """An owner that is already stored turns out to be a proxy."""
        shed = self.rng.choice([self._recent().owner, self.rng.choice(_LOAN_TAKERS)])
        self.market.node.queue(self.rng.randbytes(20), venue.build_shed(shed))

    def _decoy(self) -> None:
        """Logs that look like those of interest, and are not."""
        market, stranger = self.market, self.rng.randbytes(20)
        create = venue.create(venue.twap(next(self.salts)))
        build = venue.build_shed(self._recent().owner)
        market.node.queue(stranger, evolve(create, to=venue.IMPOSTOR_COW))
        market.node.queue(stranger, evolve(build, to=venue.IMPOSTOR_FACTORY))
        market.solver.swap(stranger, solver=contracts.FLASH_LOAN_ROUTER)
        market.solver.flash_loan(stranger, solver=stranger)
