"""The quoter's sandbox: its drills, their trades and their checkers, and its demo."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import trio
from attrs import evolve

from botkit import Event, now
from botkit.ops import Bot
from botkit.reads import RetryPolicy
from botkit.testing import KINDS, Deadline, Process, Sandbox, Scenario, Trouble
from bots.quoter.policies.risk import GAS_BUDGET_SPENT
from bots.quoter.sandbox.audit.claims import LONGEST_WAIT_SECONDS
from bots.quoter.sandbox.audit.offers import LONGEST_AWAITED_SECONDS
from bots.quoter.sandbox.audit.prices import has_one_target
from bots.quoter.sandbox.faults import QUOTER_KINDS, api_blip
from bots.quoter.sandbox.hunter import PATIENCE_SECONDS
from bots.quoter.sandbox.own_strategy import read_strategy, setting_for
from bots.quoter.sandbox.races import RACE_KINDS
from bots.quoter.sandbox.scene import Scene
from bots.quoter.sandbox.setting import Setting
from bots.quoter.sandbox.stand_ins import MOST_CONTINUOUS_FEE
from bots.quoter.sandbox.steering import STEERING_KINDS

_DAY = 86_400
_POUNCE_SECONDS = 30


def _one_attempt(bot: Bot[Any]) -> Bot[Any]:
    build: Any = bot.build
    return evolve(bot, build=partial(build, retry=RetryPolicy(attempts=1)))


class QuoterSandbox(Scene):
    """Stand-ins for Midnight and Morpho's API, with a funded maker, takers and checkers.

    `setting` describes the maker and its markets. Without one, a mixed drill draws it from the
    seed, and anything else uses the defaults.
    """

    rare_paths: ClassVar = {
        **Sandbox.rare_paths,
        "a fill": "offer.filled",
        "a plan that no longer fits": "plan.dropped",
        "a revived tree": "offers.revived",
        "offers that it did not make": "offers.unknown",
        "a suspended market": "market.unquoted",
        "a market quoted again": "market.returned",
        "a bootstrap's target": "bootstrap.reached",
        "rungs moved for a stranger": lambda event: event.fields.get("moved"),
        "a limit on its quotes": "quotes.limited",
        "a tripped breaker": lambda event: "fillBreaker" in event.message,
        "a spent gas budget": lambda event: GAS_BUDGET_SPENT in event.message,
        "a reload": "config.reloaded",
        "a refused edit": "config.refused",
        "a halted market": "market.halted",
    }
    scenarios: ClassVar = {
        "mixed": Scenario(
            kinds={**KINDS, **QUOTER_KINDS, **RACE_KINDS, **STEERING_KINDS},
            # Many of its faults are several in one, and bring trades of their own.
            seconds_between_faults=240,
            seconds_between_trades=300,
            cues=("tx.sent", "tx.confirmed", "bot.halted", "cleanup.confirmed", "offers.cancelled"),
        ),
        "incident": Scenario(
            seconds=_DAY,
            seconds_between_trades=None,
            kinds={"blip": api_blip},
            script=[Trouble((n + 0.5) * _DAY / 7, "blip", seed=n) for n in range(7)],
            variants={"one attempt": _one_attempt, "default policy": lambda bot: bot},
        ),
    }

    def __init__(
        self, rng: Random, scenario: str | None = None, setting: Setting | None = None
    ) -> None:
        if not setting and scenario == "incident":
            setting = Setting(ladder={"loopIntervalSeconds": 60})
        setting = setting or (Setting.by_chance(rng) if scenario == "mixed" else Setting())
        super().__init__(rng, scenario, setting)

    @classmethod
    def configured(cls, path: Path, environ: Mapping[str, str]) -> type["QuoterSandbox"]:
        """A subclass that drills the strategy in an operator's file, or `ConfigError`."""
        own = read_strategy(path, environ)

        class Configured(QuoterSandbox):
            def __init__(self, rng: Random, scenario: str | None = None) -> None:
                super().__init__(rng, scenario, setting_for(own, rng))

        return Configured

    def trade(self) -> None:
        rng, market = self.rng, self.rng.choice(self.markets)
        chance = rng.random() if self.scenario else 0
        self.auditor.weather.note_change()
        if chance < 0.65:
            self.fill(market, buy=rng.random() < 0.5, percent=rng.choice([1, 50, 100, 100]))
        elif chance < 0.8:
            self.hunter.buy(market, self.auditor.live())
        elif chance < 0.9:
            ratifier = rng.choice(list(self.deployment.ratifiers))
            self.cross(market, buy=rng.random() < 0.5, rungs=rng.uniform(0, 2), ratifier=ratifier)
        elif chance < 0.95:
            self.stand_ins.set_fee(market, rng.randrange(MOST_CONTINUOUS_FEE))
        else:
            self.stand_ins.set_blue_rate(
                int(self.setting.reference_rate_bps * rng.uniform(0.6, 1.5))
            )

    def violations(self, process: Process, event: Event | None) -> Iterable[str]:
        if any(expiry < now() for expiry in self.strangers_expire_at):
            self.strangers_expire_at = [at for at in self.strangers_expire_at if at >= now()]
            self.auditor.weather.note_change()
        if self.strangers_expire_at and self.setting.bootstrap:
            self.auditor.weather.changed_at = now()  # it follows a tick whose rate drifts with time
        yield from self.auditor.violations(process, event)
        if self.hunter.is_waiting and self._has_one_target():
            yield from self.hunter.profits(self.auditor.live())
        if self.api.rate_limit.was_hit:
            yield "it went past the API's rate limit"
        if self.auditor.weather.seconds_since_reorg < _POUNCE_SECONDS:
            self.pounce()

    def _has_one_target(self) -> bool:
        """Whether nothing could have rightly moved the maker's prices while the hunter waited."""
        return (
            all(has_one_target(self.auditor.case, market) for market in self.markets)
            and self.auditor.weather.calm_seconds > PATIENCE_SECONDS
        )

    def deadlines(self, process: Process) -> Iterable[Deadline]:
        # It may wait to resume, for a lost journal's offers to lapse, and for a cycle.
        lifetime = min(process.config.maker.lifetime_seconds, LONGEST_AWAITED_SECONDS)
        self.recovery_seconds = LONGEST_WAIT_SECONDS + lifetime + process.config.cycle_seconds()
        return self.auditor.deadlines(process)

    def shortfall(self, process: Process) -> str | None:
        return self.auditor.shortfall(process)

    def excuses_unclean_stop(self, process: Process) -> bool:
        leftovers = process.events.named("bot.stopped")[-1].fields["leftovers"]
        only_others = all(name.endswith("this bot did not make") for name in leftovers)
        return only_others and self.auditor.sees_others_offers()

    async def demo(self, process: Process) -> None:
        events, api = process.events, self.providers["api"]
        await events.next("ladder.published")
        await trio.sleep(20)
        self.narrate("a taker sells into the best buy, and fills it")
        self.fill(self.markets[0], buy=True)
        await events.next("ladder.published")
        await trio.sleep(20)
        self.narrate("a blip: the API answers one request with a 503")
        api.fail_next(503)
        await trio.sleep(40)
        self.narrate(f"the blip is over, and {len(self.takeable())} offers are still takeable")
        self.narrate("an outage: the API goes down")
        api.fail(503)
        await events.next("cleanup.confirmed")
        await trio.sleep(8)
        self.narrate(f"{len(self.takeable())} offers are takeable; the API comes back")
        api.recover()
        await events.next("ladder.published")
        await trio.sleep(20)
