"""Reading a chain, and getting transactions onto it."""

from botkit.chain.fees import GWEI, FeePolicy, Fees
from botkit.chain.journal import Journal, JournalError, Section
from botkit.chain.kms import KmsSigner
from botkit.chain.logs.follower import Advance, Follower, Rewind
from botkit.chain.logs.trail import Mark, Trail
from botkit.chain.nonces import Spending, pending_transactions, spending
from botkit.chain.requests import Send, Settle, TransactionFailed
from botkit.chain.rpc.aggregate import CallOutcome
from botkit.chain.rpc.batch import Batch
from botkit.chain.rpc.client import Rpc
from botkit.chain.rpc.limits import RpcLimits
from botkit.chain.rpc.queries import Answer
from botkit.chain.sender import Sender
from botkit.chain.signing import LocalSigner, Permit, Signer, Transaction
from botkit.chain.values import Block, Log, LogFilter, Receipt

__all__ = [
    "GWEI",
    "Advance",
    "Answer",
    "Batch",
    "Block",
    "CallOutcome",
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
    "RpcLimits",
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
