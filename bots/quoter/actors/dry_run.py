"""The actor that takes the Publisher's place in a read-only run."""

from attrs import define, field

from botkit import Actor, Outage, emit
from botkit.abi import short
from bots.quoter.actors.books import Books
from bots.quoter.actors.reader import Suspend, TellReader
from bots.quoter.clients.api import MorphoApi
from bots.quoter.display import describe_tree
from bots.quoter.ledger import Ledger
from bots.quoter.policies import Plan


@define(kw_only=True)
class DryRunPublisher(Actor[Plan]):
    """Says what the Publisher would send for each plan, and sends nothing."""

    api: MorphoApi
    ledger: Ledger
    tell_reader: TellReader
    _books: Books = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._books = Books(self.api)

    async def receive(self, plan: Plan) -> None:
        try:
            if fitted := await self._books.fit(plan):
                await self._report(fitted[0])
        except Outage as outage:
            await self.tell_reader(Suspend(plan.market_id, str(outage), plan.kind))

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
