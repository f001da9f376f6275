"""Bugs in the quoter."""

from tests.mutants.mutant import QUOTER, Mutant

MUTANTS = [
    Mutant(
        name="canceller-skips-settle",
        file="bots/quoter/actors/canceller.py",
        old="            await self._settle()\n            self._mined_unseen.update(",
        new="            pass\n            self._mined_unseen.update(",
        bots=QUOTER,
        consequence=(
            "The chain is read with transactions in flight, so a late ratification revives "
            "offers that were called dead, and a slow cancel is a needless outage."
        ),
    ),
    Mutant(
        name="no-check-after-the-cancel",
        file="bots/quoter/actors/publisher.py",
        old="if reason := self._why_it_no_longer_fits(plan, state, book):",
        new="if not plan.replaces and (reason := self._why_it_no_longer_fits(plan, state, book)):",
        bots=QUOTER,
        consequence=(
            "After a fill between the plan and its cancel, the new ladder breaches an exposure "
            "cap or the cash."
        ),
    ),
    Mutant(
        name="ledger-stops-watching-cancelled-trees",
        file="bots/quoter/ledger/store.py",
        old=(
            "if not publication.ended or (time <= publication.expiry and not "
            "publication.ended.final)"
        ),
        new="if not publication.ended",
        bots=QUOTER,
        consequence=(
            "A tree that a reorg revives is never cancelled again, unless the Sender still owes"
            " its cancel, and is left out of the exposure."
        ),
    ),
    Mutant(
        name="one-surprising-answer-latches",
        file="bots/quoter/actors/setup_checker.py",
        old="if any(confirms(first, second,",
        new="if all(confirms(first, second,",
        bots=QUOTER,
        consequence="One wrong answer from a node halts the bot until an operator resumes it.",
    ),
    Mutant(
        name="tree-of-unknown-fate-is-forgotten",
        file="bots/quoter/actors/publisher.py",
        old="if unsent and not ratified:",
        new="if unsent or not ratified:",
        bots=QUOTER,
        consequence=(
            "A tree whose publish had an unknown outcome, or was refused after its "
            "ratification, leaves the ledger while it can be taken."
        ),
    ),
    Mutant(
        name="start-up-scan-counts-two-second-blocks",
        file="bots/quoter/clients/discovery.py",
        old="first = await self._mempool.lifetime_start(head)\n                    self._head,",
        new=(
            "first = max(0, head.number - self.config.maker.lifetime_seconds // 2)\n"
            "                    self._head,"
        ),
        bots=QUOTER,
        consequence=(
            "At 200 ms blocks, with the journal lost and the API behind, the old ladder is "
            "missed and a second goes up."
        ),
    ),
    Mutant(
        name="stop-is-clean-with-the-old-ladder-live",
        file="bots/quoter/tree/supervisors.py",
        old="foreign=foreign_offers,",
        new="foreign=tuple,",
        bots=QUOTER,
        consequence=(
            "With its journal lost, the bot exits 0 and names none of the maker's offers that "
            "are still live."
        ),
    ),
    Mutant(
        name="unlisted-market-halts-every-market",
        file="bots/quoter/actors/snapshots.py",
        old='self.suspensions.add(slot, f"it {unlisted}")',
        new='raise Outage(f"a market {unlisted}")',
        bots=QUOTER,
        consequence="One listing that omits a market cancels the offers in all the others too.",
    ),
    Mutant(
        name="quotes-beside-unknown-offers",
        file="bots/quoter/policies/safety.py",
        old='if snapshot.of("unknown", market_id):',
        new='if snapshot.of("adopted", market_id):',
        bots=QUOTER,
        consequence="After a lost journal, a second ladder goes up beside the first.",
    ),
    Mutant(
        name="rising-rate-keeps-the-old-ladder",
        file="bots/quoter/policies/decision.py",
        old="if tree.centre_bps != centre_bps:",
        new="if tree.centre_bps > centre_bps:",
        bots=QUOTER,
        consequence=(
            "When the reference rate rises, offers stay at the old rate until they expire, and "
            "lend too cheaply."
        ),
    ),
    Mutant(
        name="market-cap-leaves-out-the-credit",
        file="bots/quoter/policies/capacity.py",
        old="return snapshot.markets[market_id].credit + buys",
        new="return buys",
        bots=QUOTER,
        consequence=(
            "Filled buys no longer count against their market's cap. Sizing and the check after "
            "the cancel both use this figure, so each refill offers the whole room again, and "
            "takers push one market's credit past its cap, as far as the total cap or the cash."
        ),
    ),
    Mutant(
        name="unpublished-tree-passes-for-live",
        file="bots/quoter/policies/decision.py",
        old="if tree.published_in is None or not standing.ratified:",
        new="if tree.published_in is None and not standing.ratified:",
        bots=QUOTER,
        consequence=(
            "After a kill between journalling a tree and its publish being mined, the new Sender "
            "drops the publish, but the ratifier passes the root, so the planner rests on a ladder "
            "that is in no book. So it does after a root is cancelled from outside. The market has "
            "no offers until the rate moves or the tree expires."
        ),
    ),
    Mutant(
        name="suspension-outlives-its-good-probes",
        file="bots/quoter/actors/suspensions.py",
        old="            self._reasons.pop(slot, None)",
        new="            self._last_good.pop(slot, None)",
        bots=QUOTER,
        consequence=(
            "Good probes release a suspended market from the backoff but leave its reason, so it "
            "is never probed or quoted again. One passing failure of its book, validation or "
            "listing keeps it empty until the process restarts, and as its probe always seems due, "
            "the reader runs a whole cycle every second."
        ),
    ),
    Mutant(
        name="tree-with-one-spent-group-is-not-live",
        file="bots/quoter/policies/decision.py",
        old="return [standing for standing in standings if any(standing.left)]",
        new="return [standing for standing in standings if all(standing.left)]",
        bots=QUOTER,
        consequence=(
            "Once takers have had the whole of one group, no plan cancels that tree. The Publisher "
            "drops each new ladder as the last is still live, and suspends the market, which "
            "withdraws nothing either. Until it expires the tree is not refilled, and its other "
            "offers stay takeable at the old rate, through a rate move or a halt of that market."
        ),
    ),
    Mutant(
        name="cancels-are-sent-as-ordinary",
        file="bots/quoter/actors/canceller.py",
        old="Send(Reply(), call, urgent=True, gas=gas)",
        new="Send(Reply(), call, gas=gas)",
        bots=QUOTER,
        consequence=(
            "A cancel gets none of its privileges: it needs fresh reads and a writable journal, "
            "bids at most half the ceiling, must leave the ether reserve, and queues behind a "
            "stuck publish. So in an outage of reads, a fee spike or with ether low, a halt or a "
            "stop leaves offers live that could have been cancelled."
        ),
    ),
    Mutant(
        name="refill-bucket-never-empties",
        file="bots/quoter/policies/refills.py",
        old="rested_at = max(rested_at, self.time) + self.interval_seconds",
        new="rested_at = min(rested_at, self.time) + self.interval_seconds",
        bots=QUOTER,
        consequence=(
            "`rested_at` counts up from zero, not from now, so a refill is always due. A taker who "
            "keeps taking the best rung has it put back within seconds each time, with no burst "
            "limit, and runs the maker to its cap or out of cash at its best price, while the bot "
            "pays for a cancel and a publish per fill."
        ),
    ),
]
