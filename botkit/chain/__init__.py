"""Reading a chain, and getting transactions onto it."""

from botkit.chain.batch import Answer, Batch
from botkit.chain.fees import GWEI, FeePolicy, Fees
from botkit.chain.follower import Advance, Follower, Rewind
from botkit.chain.journal import Journal, JournalError, Section
from botkit.chain.kms import KmsSigner
from botkit.chain.nonces import Spending, pending_transactions, spending
from botkit.chain.requests import Send, Settle, TransactionFailed
from botkit.chain.rpc import Rpc
from botkit.chain.sender import Sender
from botkit.chain.signing import LocalSigner, Permit, Signer, Transaction
from botkit.chain.trail import Mark, Trail
from botkit.chain.values import Block, Log, LogFilter, Receipt

__all__ = [
    "GWEI",
    "Advance",
    "Answer",
    "Batch",
    "Block",
    "FeePolicy",
    "Fees",
    "Follower",
    "Journal",
    "JournalError",
    "KmsSigner",
    "LocalSigner",
    "Log",
    "LogFilter",
    "Mark",
    "Permit",
    "Receipt",
    "Rewind",
    "Rpc",
    "Section",
    "Send",
    "Sender",
    "Settle",
    "Signer",
    "Spending",
    "Trail",
    "Transaction",
    "TransactionFailed",
    "pending_transactions",
    "spending",
]
