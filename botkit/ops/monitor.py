"""`/healthz`, `/readyz` and `/metrics`."""

from collections.abc import Iterator
from typing import Any

import httpx
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from botkit.actors import Gauge, Supervisor
from botkit.events import Event, ReadRetry, ReadUnavailable, describe, emit, locate
from botkit.ops.health import data_time, problems
from botkit.ops.output import plain
from botkit.ops.web import App, as_asgi
from botkit.runtime import now

_PROBES = ("/healthz", "/readyz", "/metrics")
_FAILURE = ("provider", "kind", "status")


class Monitor(Collector):
    """Counts events. As an ASGI app it answers for `root`, and passes other paths to `api`."""

    def __init__(self, root: Supervisor, api: App | None = None) -> None:
        self._root = root
        self._api = api
        self._probes = as_asgi(self._answer_probe)
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._events = self._counter("events", "Events by name", "event")
        self._halts = self._counter("halts", "Halts", "supervisor", "latched")
        self._retries = self._counter("read_retries", "Failed attempts, retried", *_FAILURE)
        self._given_up = self._counter("reads_unavailable", "Reads that gave up", *_FAILURE)
        self._gas = self._counter("gas_used", "Gas used by mined transactions")
        self._fees = self._counter("fees_wei", "Wei paid for mined transactions")
        for supervisor in root.statistics():  # so that the first halt shows as an increase
            for latched in () if supervisor.permanent else ("true", "false"):
                self._halts.labels(supervisor.name, latched)

    def count(self, event: Event) -> None:
        fields = event.fields
        self._events.labels(event.name).inc()
        if event.name == "bot.halted":
            self._halts.labels(fields["supervisor"], str(fields["latched"]).lower()).inc()
        elif event.name in ("tx.confirmed", "tx.reverted"):
            self._gas.inc(fields["gas_used"])
            self._fees.inc(fields["fee_wei"])
        elif isinstance(event, ReadRetry | ReadUnavailable):
            counter = self._retries if isinstance(event, ReadRetry) else self._given_up
            counter.labels(*(fields.get(label) or "" for label in _FAILURE)).inc()

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for gauge in (*self._gauges(), *self._root.gauges()):
            try:
                labels = {str(label): str(value) for label, value in gauge.labels.items()}
                value, family = float(gauge.value), Metric(gauge.name, str(gauge.help), "gauge")
            except (AttributeError, TypeError, ValueError, OverflowError) as error:
                _report_left_out(error)
            else:
                families.setdefault(gauge.name, family).add_sample(gauge.name, labels, value)
        yield from families.values()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        app = self._api if self._api and scope["path"] not in _PROBES else self._probes
        await app(scope, receive, send)

    async def _answer_probe(self, request: httpx.Request) -> httpx.Response:
        match request.url.path:
            case path if path in _PROBES and request.method not in ("GET", "HEAD", "OPTIONS"):
                return httpx.Response(405, headers={"allow": "GET, HEAD, OPTIONS"})
            case "/healthz":
                return httpx.Response(200, json={"status": "ok"})
            case "/readyz" if reasons := problems(self._root):
                return httpx.Response(503, text="".join(f"{plain(why)}\n" for why in reasons))
            case "/readyz":
                return httpx.Response(200, text="ready\n")
            case "/metrics":
                headers = {"content-type": CONTENT_TYPE_LATEST}
                return httpx.Response(200, content=generate_latest(self._registry), headers=headers)
        return httpx.Response(404, text="not found\n")

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"botkit_{name}", about, labels, registry=self._registry)

    def _gauges(self) -> Iterator[Gauge]:
        yield Gauge("botkit_ready", "1 if /readyz passes", not problems(self._root))
        for supervisor in self._root.statistics():
            where = {"supervisor": supervisor.name}
            if not supervisor.permanent:
                yield Gauge("botkit_halted", "1 while halted", supervisor.reason is not None, where)
                yield Gauge(
                    "botkit_latched", "1 while only `resume` helps", supervisor.latched, where
                )
                cleaning = supervisor.phase == "cleaning"
                yield Gauge("botkit_cleaning", "1 until clean-up is confirmed", cleaning, where)
            for actor in supervisor.actors:
                who = {**where, "actor": actor.name}
                yield Gauge("botkit_mailbox_depth", "Messages waiting", actor.mailbox_depth, who)
                yield Gauge(
                    "botkit_mailbox_dropped", "Messages dropped", actor.mailbox_dropped, who
                )
                yield Gauge("botkit_actor_restarts", "Restarts", actor.restarts, who)
                if (time := data_time(actor)) is not None:
                    age = now() - time
                    yield Gauge("botkit_data_age_seconds", "Age of the newest data", age, who)


def _report_left_out(error: Exception) -> None:
    message = f"an actor's gauges are left out: {describe(error)}"
    emit("http.failed", message, "error", where=locate(error))
