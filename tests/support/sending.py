"""A Sender on the embedded node."""

import json
from contextlib import asynccontextmanager

import pytest
from attrs import define

from botkit import NoReply, Supervisor
from botkit.abi import Call, from_hex
from botkit.chain import FeePolicy, LocalSigner, Permit, Send, Sender
from botkit.testing import Provider, RpcServer, decode_transaction, supervised
from tests.support.meddling import intercept
from tests.support.rpc import connect

TARGET = bytes([9] * 20)
PUBLISH = Call(TARGET, b"publish", "publish", bytes)
CANCEL = Call(TARGET, b"cancel", "cancel", bytes)


def cancel(number):
    return Call(TARGET, b"cancel" + bytes([number]), "cancel", bytes)


class Rig:
    """A Sender's node and provider, which record its `broadcasts`.

    `on_broadcast` answers each broadcast, and `fallbacks` are further endpoints.
    """

    def __init__(self, node, signer, journal):
        self.node, self.signer, self.journal = node, signer, journal
        self.server, self.broadcasts, self.fallbacks = RpcServer(node), [], []
        self.provider, self.on_broadcast = Provider(self.server), self.server
        self.permits = [Permit(TARGET, b"publish"), Permit(TARGET, b"cancel")]
        intercept(self.provider, self._overhear)

    async def _overhear(self, request, inner):
        if b"eth_sendRawTransaction" not in request.content:
            return await inner(request)
        self.broadcasts.append(
            decode_transaction(from_hex(json.loads(request.content)["params"][0]))
        )
        return await self.on_broadcast(request)

    @asynccontextmanager
    async def running(self, fees=None, **options):
        rpc = connect(self.provider, *self.fallbacks, chain_id=self.node.chain_id)
        root = Supervisor("root", permanent=True)
        arguments = rpc, self.signer, self.journal, self.permits, fees or FeePolicy()
        self.sender = root.add(Sender, *arguments, **options)
        async with supervised(root) as self.events:
            try:
                yield self.sender
            finally:
                assert not self.events.named("actor.crashed")

    async def send(self, call=PUBLISH, timeout=600):
        urgent = call.name == "cancel"
        return await self.sender.ask(Send, call, urgent=urgent, gas=50_000, timeout=timeout)

    async def abandon(self):
        with pytest.raises(NoReply):
            await self.send(timeout=1)

    def mined(self):
        self.node.sync()
        return [mined.tx.data for block in self.node.busy_blocks() for mined in block.transactions]


@define
class Awkward:
    """A signer that first awaits `before(transaction)`."""

    signer: LocalSigner
    before: object

    @property
    def address(self):
        return self.signer.address

    async def sign_transaction(self, transaction):
        await self.before(transaction)
        return await self.signer.sign_transaction(transaction)
