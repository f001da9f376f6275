"""Reading from providers that fail: retries, sanitized errors, and the polling actor."""

from botkit.reads.errors import ProviderError
from botkit.reads.http import HttpClient
from botkit.reads.policy import RetryPolicy
from botkit.reads.reader import Reader, Refresh

__all__ = ["HttpClient", "ProviderError", "Reader", "Refresh", "RetryPolicy"]
