"""A keeper: it follows a contract's logs, and sends a transaction for each job announced."""

from pathlib import Path
from tempfile import TemporaryDirectory

import trio
from attrs import define

from botkit import Address, Supervisor, emit, listen
from botkit.abi import Contract, from_hex, keccak, selector
from botkit.chain import (
    Advance,
    Follower,
    Journal,
    LocalSigner,
    LogFilter,
    Permit,
    Rewind,
    Rpc,
    Send,
    Sender,
)
from botkit.config import Secret
from botkit.ops import Printer
from botkit.reads import HttpClient
from botkit.testing import Node, Provider, RpcServer, network, simulate

JOBS = Contract(bytes([0x10] * 20))


@define(kw_only=True)
class Keeper(Follower):
    sender: Address[Send]

    async def apply(self, step: Advance | Rewind) -> None:
        if isinstance(step, Rewind):
            return  # a job that is still on the chain will be announced again
        for job in (int.from_bytes(log.topics[1]) for log in step.logs):
            # A crash may repeat a step, so the chain says whether the job still waits.
            batch = self.rpc.batch()
            waiting = batch.call(JOBS.call("waiting(uint256)", job, returns="bool", into=bool))
            await batch.send()
            if waiting.value:
                await self.sender.ask(Send, JOBS.call("complete(uint256)", job), timeout=120)
                emit("job.completed", f"job {job} is done")


def tree(rpc: Rpc, signer: LocalSigner, journal: Journal) -> Supervisor:
    root = Supervisor("keeper", permanent=True)
    sender = root.add(
        Sender, rpc, signer, journal, [Permit(JOBS.address, selector("complete(uint256)"))]
    )
    requested = LogFilter([JOBS.address], [keccak(b"Requested(uint256)")])
    root.nest(Supervisor("jobs")).add(
        Keeper, rpc=rpc, filters=[requested], journal=journal, sender=sender, full_headers=False
    )
    return root


async def on_a_stand_in_chain() -> None:
    node, signer = Node(31337), LocalSigner(Secret("0x" + "11" * 32))
    code = (Path(__file__).parent / "contracts/jobs.hex").read_text().strip()
    node.edit(JOBS.address, code=from_hex(code))
    node.edit(signer.address, balance=10**18)
    provider = Provider(RpcServer(node))
    with (
        TemporaryDirectory() as home,
        Journal(Path(home, "journal.db")) as journal,
        network(provider),
    ):
        async with (
            HttpClient("rpc", Secret("http://node.invalid")) as http,
            trio.open_nursery() as nursery,
        ):
            root = tree(Rpc(http, node.chain_id), signer, journal)
            nursery.start_soon(root.run)
            for job in (1, 2, 3):
                node.queue(bytes(20), JOBS.call("request(uint256)", job))
                provider.fail(503, seconds=5 if job == 2 else 0)  # an outage loses no job
                await trio.sleep(30)
            root.stop()


if __name__ == "__main__":
    with listen(Printer()):
        simulate(on_a_stand_in_chain)
