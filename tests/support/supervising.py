"""Actors that do what they are sent, and a supervisor to put them under."""

import trio
from attrs import define

from botkit import Actor, Mailbox, Supervisor
from botkit.testing.simulation import EPOCH


@define
class Does(Actor):
    """Runs each message, and notes its own starts and ends."""

    mailbox = Mailbox(1)
    name: str = ""
    log: list | None = None
    on_probe: object = None

    async def run(self):
        if self.log is not None:
            self.log.append(f"start {self.name}")
            try:
                await trio.sleep_forever()
            finally:
                self.log.append(f"end {self.name}")

    async def receive(self, action):
        await action()

    async def probe(self):
        if self.on_probe:
            self.on_probe()


class First(Does):
    pass


class Second(Does):
    pass


def raising(kind, *args):
    async def action():
        raise kind(*args)

    return action


def tree(**options):
    root = Supervisor("root", **options)
    return root, root.add(Does)


def phase(root):
    return root.statistics()[-1].phase


def times(events, name):
    return [round(event.time - EPOCH, 1) for event in events.named(name)]
