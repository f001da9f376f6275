"""The state diagrams, drawn from the transition tables and functions that the code runs on."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from botkit.actors.lifecycle import TRANSITIONS
from botkit.chain.transactions.state import NEXT_STAGE
from botkit.reads.lookups import Absent, Found, Unavailable
from bots.indexer.policies import (
    Answered,
    BookOrder,
    Executed,
    Moment,
    OrderFact,
    Proven,
    Tracked,
    Traded,
    Withdrawal,
    transition,
)
from bots.indexer.policies.lifecycle import Status

Move = tuple[str, str, str]  # from a state, on a cause, to a state

_VALID_TO = 10_000
_PAGE = Path(__file__).with_name("state-machines.md.in")


def page() -> str:
    """The text of docs/state-machines.md."""
    supervisor: list[Move] = [
        (phase, cause, after) for (phase, cause), (after, _) in TRANSITIONS.items()
    ]
    nonce: list[Move] = [(stage, finding, after) for (stage, finding), after in NEXT_STAGE.items()]
    prose = _PAGE.read_text(encoding="utf-8").rstrip()
    machines = {"supervisor": supervisor, "nonce": nonce, "order": list(_order_moves())}
    return prose.format_map(
        {name: f"{_diagram(moves)}\n\n{_table(moves)}" for name, moves in machines.items()}
    )


def _order_moves() -> Iterator[Move]:
    """There is no table, so each thing that can happen is tried on an order in each status."""
    candidate = Tracked(valid_to=_VALID_TO, opens_at=0, due_at=0)
    listed = _after(candidate, _happenings(candidate)["the orderbook lists it"])
    typical = {None: candidate, listed.status: listed}
    for facts in _happenings(listed).values():
        successor = _after(listed, facts)
        typical.setdefault(successor.status, successor)
    for status, order in typical.items():
        for cause, facts in _happenings(order).items():
            if (new_status := _after(order, facts).status) != status:
                yield status or "candidate", cause, new_status or "candidate"


def _after(order: Tracked, facts: list[OrderFact]) -> Tracked:
    for fact in facts:
        order = transition(order, fact, window_seconds=600)
    return order


def _happenings(order: Tracked) -> Mapping[str, list[OrderFact]]:
    """What can happen next to an order, as the facts that the indexer would then store."""
    last = order.answered or Moment(block=0, time=0)
    now = Moment(last.block + 1, last.time + 12)
    late = Moment(now.block, max(now.time, _VALID_TO + 1))
    whole, part = Proven(2, 2, in_full=True), Proven(1, 1, in_full=False)

    def orderbook_says(status: Status) -> Answered:
        return Answered(Found(BookOrder(uid=b"", status=status, executed=Executed())), now)

    return {
        "the orderbook lists it": [orderbook_says("open")],
        "a partial fill": [Traded(order.proven or part, now.time)],
        "a whole fill": [Traded(whole, now.time)],
        "a lookup after its removal": [Withdrawal(now, now), Answered(Absent(), now)],
        "a lookup after validTo": [Answered(Absent(), late)],
        "a failed lookup": [Answered(Unavailable("the orderbook is down"), late)],
        "a reorg undoes the fill": [Traded(None, now.time, undone=True)],
        "a reorg undoes the removal": [Withdrawal(None, now)],
    }


def _causes(moves: Iterable[Move]) -> dict[tuple[str, str], list[str]]:
    causes: dict[tuple[str, str], list[str]] = {}
    for before, cause, after in dict.fromkeys(moves):
        causes.setdefault((before, after), []).append(cause)
    return causes


def _diagram(moves: list[Move]) -> str:
    arrows = [
        f"    {before} --> {after}: {'<br>'.join(causes)}"
        for (before, after), causes in _causes(moves).items()
    ]
    return "\n".join(
        ["```mermaid", "stateDiagram-v2", f"    [*] --> {moves[0][0]}", *arrows, "```"]
    )


def _table(moves: list[Move]) -> str:
    states = [before for before, _, _ in moves]
    in_order = sorted(_causes(moves).items(), key=lambda item: states.index(item[0][0]))
    rows = [f"| {before} | {'; '.join(causes)} | {after} |" for (before, after), causes in in_order]
    return "\n".join(["| From | On any of | To |", "|---|---|---|", *rows])
