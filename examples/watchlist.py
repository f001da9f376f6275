"""One actor for each account on a list that changes, added and removed while the bot runs."""

from collections.abc import Set

import trio
from attrs import define

from botkit import Actor, Outage, Supervisor, emit, listen
from botkit.ops import Printer
from botkit.testing import simulate


@define
class AccountMonitor(Actor[None]):
    """Reports on one account every 20 s. The treasury's provider keeps failing."""

    account: str

    async def run(self) -> None:
        while True:
            emit("account.seen", f"{self.account} is healthy")
            await trio.sleep(20)
            if self.account == "treasury":
                raise Outage("its provider is down")  # which halts its own branch alone


@define
class ListFollower(Actor[Set[str]]):
    """Keeps a child of `accounts` for each name on the newest list."""

    accounts: Supervisor

    async def receive(self, wanted: Set[str]) -> None:
        present = self.accounts.keys()
        for account in sorted(wanted - present):
            if account.endswith("wallet"):  # these share a provider, and so may halt together
                self.accounts.add_keyed(account, AccountMonitor, account)
            else:
                branch = Supervisor(account)
                branch.add(AccountMonitor, account)
                self.accounts.nest_keyed(branch)
        for account in sorted(present - wanted):
            await self.accounts.remove(account)
            emit("account.dropped", f"{account} is no longer watched")


async def main() -> None:
    root = Supervisor("watchlist")
    list_follower = root.add(ListFollower, root)
    async with trio.open_nursery() as nursery:
        await nursery.start(root.run)
        for wanted in ({"treasury", "hot wallet"}, {"treasury", "cold wallet"}):
            await list_follower.send(wanted)
            await trio.sleep(25)
        root.stop()


if __name__ == "__main__":
    with listen(Printer()):
        simulate(main)
