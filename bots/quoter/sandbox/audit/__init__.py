"""The drill's checkers. They judge by the chain, the requests that left the bot, and the faults."""

from bots.quoter.sandbox.audit.auditor import Auditor

__all__ = ["Auditor"]
