"""Reading from providers that fail: retries, sanitized errors, lookups and the polling actor."""

from botkit.reads.errors import ProviderError
from botkit.reads.http import HttpClient
from botkit.reads.lookups import Absent, Found, Lookup, Unavailable
from botkit.reads.policy import RetryPolicy
from botkit.reads.reader import Reader, Refresh

__all__ = [
    "Absent",
    "Found",
    "HttpClient",
    "Lookup",
    "ProviderError",
    "Reader",
    "Refresh",
    "RetryPolicy",
    "Unavailable",
]
