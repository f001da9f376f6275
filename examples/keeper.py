"""A keeper: it follows a contract's logs, and sends a transaction for each job announced.

docs/how-to/keeper.md has a fuller one, with a command line and a drill.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import trio
from attrs import define

from botkit import Address, Supervisor, emit, listen
from botkit.abi import Abi, Contract, from_hex
from botkit.chain import (
    Advance,
    Follower,
    LogFilter,
    Permit,
    Rewind,
    Send,
    TransactionFailed,
    Waker,
    Wallet,
    WalletSettings,
    open_wallet,
)
from botkit.config import Secret, parse
from botkit.ops import Printer
from botkit.testing import Node, Provider, RpcServer, network, simulate

SIGNATURES = [
    "event Requested(uint256 indexed job)",
    "function request(uint256 job)",
    "function waiting(uint256 job) view returns (bool)",
    "function complete(uint256 job)",
]
JOBS = Contract(bytes([0x10] * 20), Abi.load(SIGNATURES))
REQUESTED = JOBS.event("Requested")


@define(kw_only=True)
class Keeper(Follower):
    """Completes each job whose `Requested` log it reads, unless someone else already has."""

    sender: Address[Send]
    account: bytes

    async def apply(self, step: Advance | Rewind) -> None:
        if isinstance(step, Rewind):
            return  # a job that is still on the chain will be announced again
        for request in filter(None, map(REQUESTED.decode, step.logs)):
            # A crash may repeat a step, so the chain says whether we could still do the job.
            batch = self.rpc.batch()
            waiting = batch.call(JOBS.call("waiting", request.job))
            trial = batch.outcome(JOBS.call("complete", request.job), sender=self.account)
            await batch.send()
            if waiting.value and trial.value.revert:
                emit("job.refused", f"job {request.job}: {trial.value.revert}", "warning")
            elif waiting.value:
                await self._complete(request.job)

    async def _complete(self, job: int) -> None:
        try:
            await self.sender.ask(Send, JOBS.call("complete", job), timeout=120)
        except TransactionFailed as error:
            if error.cause != "revert":
                raise  # the supervisor halts, and this step is repeated when it resumes
            emit("job.missed", f"job {job}: {error}", "warning")  # as when a rival was first
        else:
            emit("job.completed", f"job {job} is done")


def supervision_tree(wallet: Wallet, websocket_url: Secret | None = None) -> Supervisor:
    """The Sender, and under it a branch that can halt. A websocket makes it react sooner."""
    root = Supervisor("keeper", permanent=True)
    sender = wallet.add_sender(root, [Permit(JOBS.address, JOBS.selector("complete"))])
    jobs = root.nest(Supervisor("jobs"))
    filters = [LogFilter.of(REQUESTED)]
    keeper = jobs.add(
        Keeper,
        rpc=wallet.rpc,
        filters=filters,
        journal=wallet.journal,
        sender=sender,
        account=wallet.signer.address,
        full_headers=False,
    )
    jobs.add(Waker, websocket_url, [keeper], logs=filters)
    return root


async def on_a_stand_in_chain() -> None:
    """Run the keeper on the embedded node, and request three jobs."""
    variables = {"CHAIN_ID": "31337", "RPC_URL": "http://node.invalid", "PRIVATE_KEY": "11" * 32}
    settings = parse(WalletSettings, {}, variables)
    node = Node(settings.chain_id)
    code = (Path(__file__).parent / "contracts/jobs.hex").read_text().strip()
    node.edit(JOBS.address, code=from_hex(code))
    node.edit(settings.address, balance=10**18)
    provider = Provider(RpcServer(node))
    with TemporaryDirectory() as home, network(provider):
        async with open_wallet(settings, Path(home)) as wallet, trio.open_nursery() as nursery:
            root = supervision_tree(wallet)
            nursery.start_soon(root.run)
            for job in (1, 2, 3):
                node.queue(bytes(20), JOBS.call("request", job))
                provider.fail(503, seconds=5 if job == 2 else 0)  # an outage loses no job
                await trio.sleep(30)
            root.stop()


if __name__ == "__main__":
    with listen(Printer()):
        simulate(on_a_stand_in_chain)
