"""The next state of a `Sender` and its actions, while one step works them out."""

from typing import Any

from attrs import evolve

from botkit.abi import Call
from botkit.chain.transactions.actions import Action, Estimate, Fail, Outcome, Sign
from botkit.chain.transactions.fees import Fees
from botkit.chain.transactions.signing import Transaction
from botkit.chain.transactions.state import Failure, Nonce, Request, Rules, Signing, State

NO_PERMIT = Failure("permit", "has no permit whose `to`, `prefix` and `max_value_wei` all fit it")
SIMULATION_SECONDS = 2  # how long a simulation stays fresh, and the least gap between two


class Draft:
    """A `State` that is being changed, and the actions so far. It never leaves one step."""

    def __init__(self, state: State, now: float) -> None:
        self.state = state
        self.now = now
        self.actions: list[Action] = []

    def do(self, action: Action) -> None:
        """Add an action."""
        self.actions.append(action)

    def set(self, **changes: Any) -> None:
        """Change fields of the state."""
        self.state = evolve(self.state, **changes)

    def put(self, nonce: Nonce) -> None:
        """Add a nonce, or replace the one with its number."""
        self.set(nonces={**self.state.nonces, nonce.record.nonce: nonce})

    def change_delivery(self, number: int, **changes: Any) -> None:
        """Change how a nonce's newest transaction is faring."""
        nonce = self.state.nonces[number]
        self.put(evolve(nonce, delivery=evolve(nonce.delivery, **changes)))

    def stop_signing(self, number: int) -> None:
        """Forget the transaction that is with the signer for this nonce, if any is."""
        signings = self.state.signing.items()
        self.set(signing={other: signing for other, signing in signings if other != number})

    def change(self, request: Request, **changes: Any) -> None:
        """Change fields of a request. The old value is then no longer in the state."""
        changed = evolve(request, **changes)
        requests = (changed if other is request else other for other in self.state.requests)
        self.set(requests=tuple(requests))

    def drop(self, request: Request) -> None:
        self.set(requests=tuple(other for other in self.state.requests if other is not request))

    def fail(self, request: Request, outcome: Outcome, failure: Failure) -> None:
        """Drop a request, and tell its asker why."""
        self.drop(request)
        if request.asker is not None:
            self.do(Fail(request.asker, request.call.name, outcome, failure))


def ask_for_estimate(draft: Draft, request: Request) -> None:
    """Have a request's gas estimated, unless that is under way or was asked for just now."""
    rested = draft.now >= request.estimate_asked_at + SIMULATION_SECONDS
    if rested and not request.estimating and request.asker is not None:
        draft.change(request, estimating=True, estimate_asked_at=draft.now)
        draft.do(Estimate(request.asker, request.call))


def ask_for_signature(
    rules: Rules,
    draft: Draft,
    call: Call[object],
    number: int,
    gas: int,
    fees: Fees,
    request: Request | None,
    *,
    urgent: bool,
) -> None:
    """Have a call signed, if a permit covers it. Every signature goes through this check."""
    if not (rules.is_void(call) or rules.allows(call)):
        if request:
            draft.fail(request, "refused", NO_PERMIT)
    elif draft.now >= draft.state.signer_rests_until:
        transaction = Transaction(rules.chain_id, number, call.to, call.data, call.value, gas, fees)
        signing = Signing(transaction, call.name, urgent, request)
        draft.set(signing={**draft.state.signing, number: signing})
        draft.do(Sign(transaction))
