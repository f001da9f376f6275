"""What follows from the facts, as pure functions of frozen values."""

from bots.indexer.policies.generators import (
    Part,
    PollVerdict,
    Schedule,
    generator_status,
    judge_poll,
)
from bots.indexer.policies.lifecycle import (
    Answered,
    BookOrder,
    Executed,
    Moment,
    Rewound,
    Tracked,
    Withdrawal,
    transition,
)

__all__ = [
    "Answered",
    "BookOrder",
    "Executed",
    "Moment",
    "Part",
    "PollVerdict",
    "Rewound",
    "Schedule",
    "Tracked",
    "Withdrawal",
    "generator_status",
    "judge_poll",
    "transition",
]
