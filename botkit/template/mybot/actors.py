"""The actors. They wait and talk; the policy decides."""

from math import inf

from attrs import define, field, frozen

from botkit import Actor, Address, Halt, Mailbox, NoReply, Outage, Reply, emit
from botkit.chain import Send, Settle, Wallet
from botkit.reads import HttpClient, Reader

from .board import Board
from .config import Pricing
from .policy import Reading, next_offer


async def read_offer(wallet: Wallet, board: Board) -> tuple[int, int]:
    """Our offer, and the number of the block that shows it."""
    head = await wallet.rpc.head(max_age_seconds=60)
    batch = wallet.rpc.batch(head)
    offer = batch.call(board.offer_of(wallet.signer.address))
    await batch.send()
    return offer.value, head.number


async def has_no_offer(wallet: Wallet, board: Board) -> bool:
    """Asked throughout a halt, since a reorg can undo a withdrawal."""
    offer, _ = await read_offer(wallet, board)
    return offer == 0


@define(kw_only=True)
class PriceReader(Reader[Reading]):
    """Its clients retry a blip. If they give up, the supervisor halts, and later resumes."""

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
            return
        if price := next_offer(self.pricing, reading):
            try:
                receipt = await self.sender.ask(Send, self.board.post(price), timeout=120)
            except NoReply as error:
                raise Outage(f"the new offer may or may not be posted: {error}") from None
            self._posted_in_block = receipt.block_number
            emit("offer.posted", f"offering at {price:,}", price=price)


@frozen
class Withdraw:
    reply: Reply[None]


@define
class Canceller(Actor[Withdraw]):
    """It reads nothing, so it works when all else is down."""

    board: Board
    sender: Address[Send | Settle]

    async def receive(self, request: Withdraw) -> None:
        await self.sender.ask(Send, self.board.withdraw(), urgent=True, gas=60_000, timeout=inf)
        await self.sender.ask(Settle, timeout=inf)
        emit("offer.withdrawn", "the offer is withdrawn")
        request.reply.send(None)
