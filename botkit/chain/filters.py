"""Which logs to ask a node for."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from attrs import field, frozen

from botkit.abi import ContractEvent, to_hex, words
from botkit.chain.values import Log


@frozen
class LogFilter:
    """Which logs to read. `LogFilter.of` builds one from an ABI's events.

    Args:
        addresses: The contracts whose logs are wanted. None at all means every contract.
        events: The choices for the first topic. None at all means every event.
        first_argument: The address or word that the first indexed argument must be.
        later_topics: The choices for each topic after the first, where none means any.
    """

    addresses: Sequence[bytes]
    events: Sequence[bytes] = ()
    first_argument: bytes | None = None
    later_topics: Sequence[Sequence[bytes]] = field(default=(), kw_only=True)

    @classmethod
    def of(cls, event: ContractEvent[Any], /, *others: ContractEvent[Any], **indexed: Any) -> Self:
        """The filter for any of these events, whose indexed arguments are as given.

        Args:
            indexed: A value for each argument that matters, or a set or list to match any of.

        Raises:
            ValueError: If one filter cannot select exactly those logs. Give each event its own.
            TypeError: If an event has no indexed argument of such a name.
        """
        events = (event, *others)
        topics = [_trimmed(kind.topics(indexed)) for kind in events]
        if others and any(kind.topic is None for kind in events):
            raise ValueError("an anonymous event needs its own filter")
        if _differ(choices[1:] for choices in topics):
            raise ValueError("the events order their topics differently: give each a filter")
        kinds_at: dict[bytes | None, set[bytes | None]] = {}
        for kind in events:
            kinds_at.setdefault(kind.address, set()).add(kind.topic)
        if _differ(kinds_at.values()) or (None in kinds_at and len(kinds_at) > 1):
            raise ValueError("the contracts differ in their events: give each a filter")
        firsts = dict.fromkeys(first for choices in topics if choices for first in choices[0])
        return cls(tuple(filter(None, kinds_at)), tuple(firsts), later_topics=tuple(topics[0][1:]))

    def matches(self, log: Log) -> bool:
        """Whether a node would answer this filter with this log."""
        topics = self._topics()
        if (self.addresses and log.address not in self.addresses) or len(log.topics) < len(topics):
            return False
        pairs = zip(log.topics, topics, strict=False)
        return all(topic in choices for topic, choices in pairs if choices)

    def to_json(self) -> dict[str, Any]:
        """The `address` and `topics` of an `eth_getLogs` or `eth_subscribe`."""
        topics: list[Any] = [list(map(to_hex, choices)) or None for choices in self._topics()]
        if self.first_argument:
            topics[1] = topics[1][0]
        return {"address": [to_hex(address) for address in self.addresses], "topics": topics}

    def _topics(self) -> Sequence[Sequence[bytes]]:
        topics = [self.events, *self.later_topics]
        if self.first_argument:
            topics[1:2] = [[words(self.first_argument)]]
        return _trimmed(topics)


def _trimmed(topics: Sequence[Sequence[bytes]]) -> Sequence[Sequence[bytes]]:
    """Without the topics at the end that may be anything."""
    while topics and not topics[-1]:
        topics = topics[:-1]
    return topics


def _differ(values: Iterable[object]) -> bool:
    first, *rest = values
    return any(value != first for value in rest)
