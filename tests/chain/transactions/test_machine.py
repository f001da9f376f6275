"""The Sender's pure core, against a model chain that hypothesis drives."""

from collections import Counter
from math import inf

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from botkit.abi import Call, keccak, words
from botkit.chain import GWEI, Block, FeePolicy, Permit, Receipt
from botkit.chain.transactions import actions, facts
from botkit.chain.transactions.fees import replacement_fee
from botkit.chain.transactions.machine import step
from botkit.chain.transactions.records import NonceRecord
from botkit.chain.transactions.state import Failure, Rules, State

ME, TARGET, POLICY = bytes([1] * 20), bytes([9] * 20), FeePolicy()
PICK = st.integers(0, 20)
TERMS = st.tuples(
    st.sampled_from([None, 0, GWEI, 1000 * GWEI]), st.sampled_from([5, 60, inf]), st.booleans()
)
reached = Counter()


def raw(transaction):
    return repr((transaction, transaction.data)).encode()


class Sending(RuleBasedStateMachine):
    """`chain` has a (hash, transaction) for each block, and one nonce is spent in each but the
    empty ones. A stranger's transaction is "stranger"."""

    @initialize(in_flight=st.integers(1, 3))
    def start(self, in_flight):
        permits = [Permit(TARGET, b"ok")]
        options = {"permits": permits, "fees": POLICY, "in_flight": in_flight, "final_seconds": 100}
        self.rules = Rules(chain_id=1, address=ME, **options)
        self.state, self.now, self.base_fee = State(), 0, GWEI // 100
        self.chain, self.branch = [(b"genesis", None)], 0
        self.askers, self.next_asker, self.signing, self.sent = {}, 0, [], []
        self.disk, self.last_known, self.disk_works = {}, None, True
        self.reorged_since_look, self.estimating = False, []
        self.observe()

    @property
    def spent(self):
        return [transaction for _, transaction in self.chain if transaction]

    @property
    def head(self):
        return Block(len(self.chain) - 1, self.chain[-1][0], b"", int(self.now), self.base_fee)

    def feed(self, fact):
        before = self.state
        self.state, todo = step(self.rules, before, fact, self.now)
        for action in todo:
            reached[getattr(action, "name", type(action).__name__)] += 1
            self.carry_out(action, before)

    def carry_out(self, action, before):
        match action:
            case actions.Sign(transaction):
                self.check_signature(transaction, before)
                self.signing.append(transaction)
            case actions.Estimate(asker):
                self.estimating.append(asker)
            case actions.Commit(record) if self.disk_works:
                self.disk[record.nonce] = record
                self.feed(facts.Journalled(record))
            case actions.Commit(record):
                self.feed(facts.NotSigned(record.transaction, Failure("journal", "")))
            case actions.Note(NonceRecord() as record):
                self.disk[record.nonce] = record
            case actions.Note(last_known):
                self.last_known = last_known
            case actions.Broadcast(record):
                assert self.disk[record.nonce].raw == record.raw
                self.sent.append(record.transaction)
            case actions.Forget(nonce):
                mined = self.disk.pop(nonce).mined
                assert self.chain[mined.block_number][0] == mined.block_hash
                assert nonce < len(self.spent)
                assert self.now >= mined.seen_at + 100
            case actions.Succeed(asker, Receipt() as receipt):
                block_hash, transaction = self.chain[receipt.block_number]
                assert (block_hash, transaction.data) == (
                    receipt.block_hash,
                    self.askers.pop(asker),
                )
            case actions.Succeed(asker, _):
                del self.askers[asker]
                unspent = [sent for sent in self.sent if sent.nonce >= len(self.spent)]
                assert self.reorged_since_look or not [
                    tx for tx in unspent if tx.nonce in self.disk
                ]
            case actions.Fail(asker):
                del self.askers[asker]

    def check_signature(self, transaction, before):
        void = (transaction.to, transaction.data, transaction.value) == (ME, b"", 0)
        assert void or (transaction.to, transaction.data[:2]) == (TARGET, b"ok")
        held = {*self.state.nonces, *self.state.signing}
        if transaction.nonce not in before.nonces:
            assert held >= set(range(self.state.mined_count, transaction.nonce))
        assert transaction.fees.max_fee_wei <= POLICY.ceiling_wei

    @rule(urgent=st.booleans(), permitted=st.sampled_from([True, True, True, False]), terms=TERMS)
    def ask(self, urgent, permitted, terms=()):
        self.next_asker += 1
        data = (b"ok" if permitted else b"no") + words(urgent, self.next_asker)
        self.askers[self.next_asker] = data
        call, terms = Call(TARGET, data, "call", bytes), terms[:1] if urgent else terms
        self.feed(facts.SendRequested(self.next_asker, call, urgent, 50_000, *terms))

    @rule(result=st.sampled_from([40_000, Failure("revert", ""), Failure("node", "")]))
    def estimate(self, result=40_000):
        while self.estimating:
            self.feed(facts.GasEstimated(self.estimating.pop(), result))

    @rule()
    def ask_to_settle(self):
        self.next_asker += 1
        self.askers[self.next_asker] = None
        self.feed(facts.SettleRequested(self.next_asker))

    @precondition(lambda self: self.askers)
    @rule(pick=PICK)
    def leave(self, pick):
        asker = list(self.askers)[pick % len(self.askers)]
        del self.askers[asker]
        self.feed(facts.AskerLeft(asker))

    @precondition(lambda self: self.signing)
    @rule(pick=PICK, works=st.sampled_from([True, True, True, False]))
    def sign(self, pick=0, works=True):
        transaction = self.signing.pop(pick % len(self.signing))
        made = facts.SignatureMade(transaction, raw(transaction))
        self.feed(made if works else facts.NotSigned(transaction, Failure("signer", "")))

    @rule(
        verdict=st.sampled_from(["accepted", "underpriced", "refused", "unreachable", "too late"])
    )
    def answer_broadcasts(self, verdict="accepted"):
        for transaction in self.sent[-5:]:
            if verdict != "too late" or transaction.nonce < len(self.spent):
                self.feed(
                    facts.BroadcastAnswered(transaction.nonce, keccak(raw(transaction)), verdict)
                )

    @rule(pick=PICK, stranger=st.sampled_from([False] * 3 + [True]))
    def mine(self, pick=0, stranger=False):
        """Any transaction that was ever broadcast for the next nonce may be the one."""
        ours = [sent for sent in reversed(self.sent) if sent.nonce == len(self.spent)]
        transaction = "stranger" if stranger else ours[pick % len(ours)] if ours else None
        self.chain.append((keccak(words(self.branch, len(self.chain))), transaction))

    @rule(depth=st.integers(1, 4), pick=PICK)
    def reorg(self, depth, pick):
        depth = min(depth, len(self.chain) - 1)
        del self.chain[len(self.chain) - depth :]
        self.branch, self.reorged_since_look = self.branch + 1, True
        for _ in range(depth):
            if pick % 3:
                self.mine(pick, stranger=pick == 20)
            else:
                self.chain.append((keccak(words(self.branch, len(self.chain))), None))

    @rule(pick=PICK)
    def send_and_lose_it(self, pick):
        self.ask(urgent=pick % 2 == 0, permitted=True)
        self.work(2)
        self.reorg(7, pick)
        self.work(1, mining=False)

    @rule()
    def observe(self):
        self.reorged_since_look = False
        for reading, value in (("tip", 10**6), ("l1_fee", 0), ("balance", 10**20)):
            self.feed(facts.ReadingTaken(self.now, reading, value))
        self.feed(facts.HeadSeen(self.now, self.head, len(self.spent)))
        if blocks := [nonce.record.mined.block_number for nonce in self.state.at_stage("mined")]:
            self.feed(facts.BlockChecked(max(blocks), self.chain[max(blocks)][0]))
        for nonce in self.state.at_stage("spent"):
            self.feed(
                facts.ReceiptSought(nonce.record.nonce, self.receipt(nonce.record), self.head)
            )

    def receipt(self, record):
        for number, (block_hash, transaction) in enumerate(self.chain):
            if (found := transaction not in (None, "stranger") and keccak(raw(transaction))) in (
                signed.hash for signed in record.signed
            ):
                return Receipt(found, number, block_hash, True, 21_000, 1, ())
        return None

    @rule(seconds=st.sampled_from([0.1, 3, 7, 40, 120]))
    def wait(self, seconds):
        self.now += seconds
        self.feed(facts.TimePassed())

    @rule(rounds=st.integers(1, 4), mining=st.booleans())
    def work(self, rounds, mining=True):
        """What a few seconds bring when all is well, but for a sequencer that may take nothing."""
        for _ in range(rounds):
            self.observe()
            self.estimate()
            while self.signing:
                self.sign()
            self.answer_broadcasts()
            self.observe()
            for _ in range(3):
                if mining:
                    self.mine()
                else:
                    self.chain.append((keccak(words(self.branch, len(self.chain))), None))
            self.wait(7)

    @rule(gwei=st.sampled_from([0.01, 40, 70, 95, 300]), disk_works=st.booleans())
    def change_the_weather(self, gwei, disk_works):
        self.base_fee, self.disk_works = int(gwei * GWEI), disk_works

    @rule()
    def restart(self):
        self.askers, self.signing = {}, []
        self.state = State.recovered(self.disk.values(), self.last_known, self.now)

    @invariant()
    def an_unmined_cancel_can_be_outbid_or_has_all_the_tip(self):
        for nonce in self.state.at_stage("pending"):
            fees = nonce.record.transaction.fees
            can_be_outbid = replacement_fee(fees.max_fee_wei) <= POLICY.ceiling_wei
            assert can_be_outbid or fees.tip_wei == POLICY.ceiling_wei

    @invariant()
    def ordinary_transactions_are_signed_one_at_a_time(self):
        signing = [item for item in self.state.signing.values() if item.request and not item.urgent]
        assert len(signing) <= 1

    def teardown(self):
        """In a calm world every asker is answered, and nothing signed is left to be mined."""
        if not hasattr(self, "state"):
            return
        self.change_the_weather(0.01, disk_works=True)
        for _ in range(60):
            self.work(1)
            if not self.state.busy:
                break
        self.observe()
        assert (self.askers, self.state.busy) == ({}, False)


def test_the_senders_core():
    reached.clear()
    Sending.TestCase.settings = settings(max_examples=5 * settings().max_examples)
    Sending.TestCase().runTest()
    assert reached.keys() >= {"Forget", "Succeed", "tx.reorged", "tx.unknown", "tx.stuck"}
