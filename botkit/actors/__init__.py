"""Actors, their mailboxes and their supervisors."""

from botkit.actors.actor import Actor, Gauge, Health
from botkit.actors.backoff import Backoff
from botkit.actors.errors import CleanupUnconfirmed, Halt, NoReply, Outage
from botkit.actors.mailbox import Address, Mailbox, Reply
from botkit.actors.policies import Recovery, RestartPolicy, ResumePolicy
from botkit.actors.signals import stop_on_signals
from botkit.actors.statistics import SupervisorStatistics
from botkit.actors.supervisor import Supervisor
from botkit.actors.worker import ActorStatistics

__all__ = [
    "Actor",
    "ActorStatistics",
    "Address",
    "Backoff",
    "CleanupUnconfirmed",
    "Gauge",
    "Halt",
    "Health",
    "Mailbox",
    "NoReply",
    "Outage",
    "Recovery",
    "Reply",
    "RestartPolicy",
    "ResumePolicy",
    "Supervisor",
    "SupervisorStatistics",
    "stop_on_signals",
]
