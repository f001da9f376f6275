"""The actor that takes the Publisher's place in a read-only run."""

from attrs import define, field

from botkit import Actor, Address, Outage, emit
from botkit.abi import short
from botkit.reads import Refresh
from bots.quoter.actors.order_books import OrderBooks
from bots.quoter.actors.publisher import CarryOut
from bots.quoter.actors.reader import Suspend
from bots.quoter.clients.api import MorphoApi
from bots.quoter.display import describe_tree
from bots.quoter.ledger import Ledger
from bots.quoter.policies import Plan


@define(kw_only=True)
class DryRunPublisher(Actor[Plan | CarryOut]):
    """Says what the Publisher would send for each plan, and sends nothing."""

    message_deadline_seconds = 3600

    api: MorphoApi
    ledger: Ledger
    reader: Address[Refresh] | None
    _books: OrderBooks = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._books = OrderBooks(self.api)

    async def receive(self, message: Plan | CarryOut) -> None:
        if isinstance(message, CarryOut):
            message.reply.send([await self._fit_and_report(plan) for plan in message.plans])
        elif suspend := await self._fit_and_report(message):
            assert self.reader
            await self.reader.send(suspend)

    async def _fit_and_report(self, plan: Plan) -> Suspend | None:
        try:
            if fitted := await self._books.fit(plan):
                await self._report(fitted[0])
        except Outage as outage:
            return Suspend.of(plan, str(outage))
        return None

    async def _report(self, plan: Plan) -> None:
        takeable = {publication.key for publication in self.ledger.open() if any(publication.left)}
        if roots := [key for key in plan.replaces if key in takeable]:
            message = f"would cancel {', '.join(map(short, roots))}: {plan.reason}"
            emit("readonly.cancel", message, roots=roots, reason=plan.reason)
        if plan.tree:
            rules = ", ".join(await self.api.broken_rules(plan.tree))
            message, fields = describe_tree(plan)
            message = f"would publish {message}" + (f"; the API refuses: {rules}" if rules else "")
            emit("readonly.make", message, "warning" if rules else "info", refused=rules, **fields)
