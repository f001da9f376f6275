"""Bugs in the supervisor."""

from tests.mutants.mutant import QUOTER, Mutant

MUTANTS = [
    Mutant(
        name="supervisor-cleans-up-only-once",
        file="botkit/actors/caretaker.py",
        old="if self.cleanup:",
        new="if self.cleanup and self.clean_at is None:",
        bots=QUOTER,
        consequence="After one halt and resume, no later halt or stop cancels anything.",
    ),
    Mutant(
        name="outage-never-halts",
        file="botkit/actors/supervision.py",
        old="self._begin_halt(Halted(scrub(str(error)), latched=False), **error.fields)",
        new="pass",
        bots=QUOTER,
        consequence=(
            "The reader is only restarted, so offers stay live through an outage of any length."
        ),
    ),
    Mutant(
        name="latch-is-not-stored",
        file="botkit/actors/supervision.py",
        old="self.tree.latches[self.name] = halt.reason",
        new="self.tree.latches = {**self.tree.latches, self.name: halt.reason}",
        bots=QUOTER,
        consequence=(
            "A failed setup check latches only in memory, so a restart quotes again with no "
            "`resume`."
        ),
    ),
    Mutant(
        name="halt-during-an-outage-is-lost",
        file="botkit/actors/lifecycle.py",
        old="if state.halt is None or (signal.latched and not state.halt.latched):",
        new="if state.halt is None:",
        bots=QUOTER,
        consequence=(
            "A latched halt that comes during an outage ends with that outage, and offers go up"
            " again."
        ),
    ),
    Mutant(
        name="undone-clean-up-goes-unnoticed",
        file="botkit/actors/caretaker.py",
        old="if clean:",
        new="if clean is not None:",
        bots=QUOTER,
        consequence=(
            "A halted bot calls itself clean after a reorg has revived its offers, and leaves "
            "any that the Sender does not cancel again, such as those whose last fill was "
            "undone."
        ),
    ),
    Mutant(
        name="failed-clean-up-is-confirmed",
        file="botkit/actors/caretaker.py",
        old="await self._until_it_returns(self.cleanup)",
        new="await self._attempt(self.cleanup)",
        bots=QUOTER,
        consequence=(
            "If the Canceller crashes or cannot read, the bot says that it is clean, or exits, "
            "with offers live."
        ),
    ),
    Mutant(
        name="stuck-actor-holds-up-a-halt",
        file="botkit/actors/worker.py",
        old="min(self._grace_ends_at, trio.current_time() + GRACE_SECONDS)",
        new="max(self._grace_ends_at, trio.current_time() + GRACE_SECONDS)",
        bots=QUOTER,
        consequence=(
            "The grace never ends, so nothing is cancelled for as long as an actor ignores its "
            "cancellation."
        ),
    ),
    Mutant(
        name="probes-back-off-to-the-flapping-limit",
        file="botkit/actors/policies.py",
        old="doubled(self.first_wait_seconds, failures, self.longest_wait_seconds)",
        new="doubled(self.first_wait_seconds, failures, self.longest_first_wait_seconds)",
        bots=QUOTER,
        consequence=(
            "The wait between failed probes doubles up to 900 s, not 60 s. Nothing else ends an "
            "outage halt, so after an outage of some minutes the bot stays halted, with no offers, "
            "for up to as long again (15 minutes at most) though every provider is well."
        ),
    ),
    Mutant(
        name="second-outage-reuses-the-first-recovery",
        file="botkit/actors/caretaker.py",
        old="self._recovery = self.policy.begin(self._recovery, trio.current_time())",
        new="self._recovery = self._recovery or self.policy.begin(None, trio.current_time())",
        bots=QUOTER,
        consequence=(
            "The first outage's good probes are kept, so every later outage counts as over as soon "
            "as its clean-up is confirmed, with no wait and no probe. While the API is down the "
            "bot halts and resumes in a loop, hammering it, and a flapping provider or a failing "
            "publish costs a cancel and a new ladder each time round, with no backoff on the gas."
        ),
    ),
]
