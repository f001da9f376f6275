"""Supervised actors on trio, for bots that hold money on a chain.

These are the core names. `botkit.reads`, `botkit.chain`, `botkit.abi`, `botkit.config`,
`botkit.ops` and `botkit.testing` build on them, and cost nothing until imported.
"""

from botkit.actors import (
    Actor,
    Address,
    Backoff,
    Gauge,
    Halt,
    Health,
    Mailbox,
    NoReply,
    Outage,
    Reply,
    RestartPolicy,
    ResumePolicy,
    Supervisor,
)
from botkit.events import Event, emit, listen, muted
from botkit.runtime import in_thread, now

__all__ = [
    "Actor",
    "Address",
    "Backoff",
    "Event",
    "Gauge",
    "Halt",
    "Health",
    "Mailbox",
    "NoReply",
    "Outage",
    "Reply",
    "RestartPolicy",
    "ResumePolicy",
    "Supervisor",
    "emit",
    "in_thread",
    "listen",
    "muted",
    "now",
]
