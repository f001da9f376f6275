"""What follows from the facts, as pure functions of frozen values."""

from bots.indexer.policies.creations import Creation
from bots.indexer.policies.generators import Part, Schedule, generator_status
from bots.indexer.policies.lifecycle import (
    Answered,
    BookOrder,
    Executed,
    Moment,
    OrderFact,
    Proven,
    Rewound,
    Tracked,
    Traded,
    Withdrawal,
    transition,
)
from bots.indexer.policies.listings import Listing
from bots.indexer.policies.polling import PollVerdict, judge_poll
from bots.indexer.policies.scans import Scan

__all__ = [
    "Answered",
    "BookOrder",
    "Creation",
    "Executed",
    "Listing",
    "Moment",
    "OrderFact",
    "Part",
    "PollVerdict",
    "Proven",
    "Rewound",
    "Scan",
    "Schedule",
    "Tracked",
    "Traded",
    "Withdrawal",
    "generator_status",
    "judge_poll",
    "transition",
]
