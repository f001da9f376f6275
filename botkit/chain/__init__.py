"""Reading a chain, and getting transactions onto it."""

from botkit.chain.filters import LogFilter
from botkit.chain.journal import Journal, JournalError, Section
from botkit.chain.logs.follower import Advance, Follower, Rewind
from botkit.chain.logs.trail import Mark, Trail
from botkit.chain.rpc.aggregate import CallOutcome
from botkit.chain.rpc.batch import Batch
from botkit.chain.rpc.client import Rpc
from botkit.chain.rpc.limits import RpcLimits
from botkit.chain.rpc.queries import Answer
from botkit.chain.transactions.account_records import (
    lost_transactions,
    pending_transactions,
    spending,
)
from botkit.chain.transactions.costs import TransactionCost, transaction_costs
from botkit.chain.transactions.dry_run import WatchOnly
from botkit.chain.transactions.fees import GWEI, FeePolicy, Fees
from botkit.chain.transactions.keys import SignerSettings, load_signer
from botkit.chain.transactions.kms import KmsSigner
from botkit.chain.transactions.local import LocalSigner
from botkit.chain.transactions.permits import Permit
from botkit.chain.transactions.records import Spending
from botkit.chain.transactions.requests import Send, Settle, TransactionFailed
from botkit.chain.transactions.sender import Sender
from botkit.chain.transactions.signing import Signer, Transaction
from botkit.chain.values import Block, Log, Receipt
from botkit.chain.waker import Waker
from botkit.chain.wallet import Wallet, WalletSettings, open_wallet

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
    "SignerSettings",
    "Spending",
    "Trail",
    "Transaction",
    "TransactionCost",
    "TransactionFailed",
    "Waker",
    "Wallet",
    "WalletSettings",
    "WatchOnly",
    "load_signer",
    "lost_transactions",
    "open_wallet",
    "pending_transactions",
    "spending",
    "transaction_costs",
]
