"""The bot's actors. They do the reading, waiting and sending, and `policy` makes the decisions."""

from math import inf

from attrs import define, field, frozen

from botkit import Actor, Address, Halt, Mailbox, NoReply, Outage, Reply, emit
from botkit.chain import Send, Settle, Wallet
from botkit.reads import HttpClient, Reader

from .board import Board
from .config import Pricing
from .policy import Reading, next_offer


async def read_offer(wallet: Wallet, board: Board) -> tuple[int, int]:
    """Read our offer from the contract. Returns it with the number of the block that shows it."""
    head = await wallet.rpc.head(max_age_seconds=60)
    batch = wallet.rpc.batch(head)
    offer = batch.call(board.offer_of(wallet.signer.address))
    await batch.send()
    return offer.value, head.number


async def has_no_offer(wallet: Wallet, board: Board) -> bool:
    """Whether our offer is gone. It is asked throughout a halt: a reorg can undo a withdrawal."""
    offer, _ = await read_offer(wallet, board)
    return offer == 0


@define(kw_only=True)
class PriceReader(Reader[Reading]):
    """Reads the feed's price and our offer, and sends them to the Planner.

    It handles no failure. Its clients retry, and if they give up, the supervisor halts until
    `read` works again.
    """

    message_deadline_seconds = 300

    feed: HttpClient
    wallet: Wallet
    board: Board

    async def read(self) -> Reading:
        price = await self.feed.read("/price", lambda json: int(json["price"]))
        offer, block_number = await read_offer(self.wallet, self.board)
        return Reading(price, offer, block_number)


@define
class Planner(Actor[Reading]):
    """Asks the policy what to offer at each reading, and has the Sender post it."""

    mailbox = Mailbox(1, overflow="drop_oldest")  # only the newest reading matters
    message_deadline_seconds = 300  # past that it is stuck, and is restarted

    pricing: Pricing
    board: Board
    sender: Address[Send]
    _posted_in_block: int = field(default=0, init=False)

    async def receive(self, reading: Reading) -> None:
        if reading.price <= 0:
            raise Halt("the feed gives no positive price")  # until a person runs `resume`
        if reading.block_number < self._posted_in_block:
            return  # this reading is older than our last offer, so it would post that again
        if price := next_offer(self.pricing, reading):
            try:
                receipt = await self.sender.ask(Send, self.board.post(price), timeout=120)
            except NoReply as error:
                raise Outage(f"the new offer may or may not be posted: {error}") from None
            self._posted_in_block = receipt.block_number
            emit("offer.posted", f"offering at {price:,}", price=price)


@frozen
class Withdraw:
    """Asks the Canceller to withdraw the offer. The reply comes once that is on the chain."""

    reply: Reply[None]


@define
class Canceller(Actor[Withdraw]):
    """Withdraws the offer. It reads neither the feed nor the contract, so it works in an outage."""

    board: Board
    sender: Address[Send | Settle]

    async def receive(self, request: Withdraw) -> None:
        await self.sender.ask(Send, self.board.withdraw(), urgent=True, gas=60_000, timeout=inf)
        await self.sender.ask(Settle, timeout=inf)  # so that no earlier `post` can still be mined
        emit("offer.withdrawn", "the offer is withdrawn")
        request.reply.send(None)
