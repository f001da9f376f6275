"""Turns at the database, so that heavy requests hold up no light ones, probes or indexing."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from threading import Timer
from typing import TypeVar

import trio
from sqlalchemy import Connection

from bots.indexer.api.limits import HEAVY, LIGHT, Limits, OverLimit, TooSlow, UsageCounter
from bots.indexer.api.outbox import UnsentReplies
from bots.indexer.store.database import Database, DatabaseUnavailable

T = TypeVar("T")

_LIGHT_AT_ONCE = 4
_MOST_REQUESTS = 120  # below the server's 128 connections, which leaves room for probes
_MOST_HEAVY_REQUESTS = 64
_LONGEST_WAIT_SECONDS = 30
_REST_PER_SECOND = 3
_LONGEST_REST_SECONDS = 3


class Busy(Exception):
    """Too many requests are waiting, or this one has waited too long."""


class Lanes:
    """Runs each request's work in a thread: first as a light one, then if need be as a heavy one.

    Heavy ones run one at a time, which bounds memory. After each, their lane rests three times as
    long as it worked: a busy thread holds the interpreter's lock, which the indexer needs too.
    """

    def __init__(self, database: Database, outbox: UnsentReplies) -> None:
        self._database = database
        self._outbox = outbox
        self._requests = trio.CapacityLimiter(_MOST_REQUESTS)
        self._heavy_requests = trio.CapacityLimiter(_MOST_HEAVY_REQUESTS)
        self._light_lane = trio.CapacityLimiter(_LIGHT_AT_ONCE)
        self._heavy_lane = trio.Lock()
        self._probe_lane = trio.Lock()
        self._rested_at = -inf

    async def run(self, work: Callable[[Connection, UsageCounter], T]) -> T:
        """Raises `Busy`, `OverLimit`, `DatabaseUnavailable`, or what `work` does."""
        with _admitted(self._requests):
            with suppress(OverLimit):
                return await self._run_light(work)
            with _admitted(self._heavy_requests):
                return await self._run_heavy(work)

    async def probe(self, query: Callable[[Connection], T]) -> T:
        """Run a small query that waits for no other kind."""
        async with self._probe_lane:
            return await self._database.read(query)

    async def _run_light(self, work: Callable[[Connection, UsageCounter], T]) -> T:
        async with self._light_lane:
            return await self._read(work, LIGHT)

    async def _run_heavy(self, work: Callable[[Connection, UsageCounter], T]) -> T:
        with trio.move_on_after(_LONGEST_WAIT_SECONDS) as waiting:
            async with self._heavy_lane:
                await trio.sleep_until(self._rested_at)
                await self._outbox.wait_for_room()
                waiting.deadline = inf
                began = trio.current_time()
                try:
                    return await self._read(partial(_interrupted_in_time, work), HEAVY)
                except trio.Cancelled:  # its thread is abandoned, and may run to its time limit
                    self._rested_at = began + HEAVY.seconds
                    raise
                finally:
                    now = trio.current_time()
                    rest = min(_REST_PER_SECOND * (now - began), _LONGEST_REST_SECONDS)
                    self._rested_at = max(self._rested_at, now + rest)
        raise Busy

    async def _read(self, work: Callable[[Connection, UsageCounter], T], limits: Limits) -> T:
        try:
            return await self._database.read(
                lambda connection: work(connection, UsageCounter(limits)),
                seconds=limits.database_seconds,
            )
        except DatabaseUnavailable as error:
            if error.too_slow:
                raise TooSlow from None
            raise


def _interrupted_in_time(
    work: Callable[[Connection, UsageCounter], T], connection: Connection, meter: UsageCounter
) -> T:
    """Run `work`, and interrupt SQLite from a timer at the time limit.

    SQLite itself looks at the clock only every so many steps, and a step over a long value is slow.
    """
    if not isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
        return work(connection, meter)
    alarm = Timer(meter.limits.seconds, driver.interrupt)
    alarm.daemon = True
    alarm.start()
    try:
        return work(connection, meter)
    finally:
        alarm.cancel()
        alarm.join()


@contextmanager
def _admitted(places: trio.CapacityLimiter) -> Iterator[None]:
    try:
        places.acquire_nowait()
    except trio.WouldBlock:
        raise Busy from None
    try:
        yield
    finally:
        places.release()
