"""Prometheus metrics. Most are read off the daemon when scraped, so that no frame pays for them."""

from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tsadaemon.assess.message import EventMessage, Severity, Verdict
from tsadaemon.service.daemon import Daemon
from tsadaemon.stability.margins.message import Margins, State

_MOST_MARGINS = 10

disable_created_metrics()  # type: ignore[no-untyped-call]


class Metrics(Collector):
    def __init__(self, daemon: Daemon) -> None:
        self.registry = CollectorRegistry()
        self._daemon = daemon
        self._events = Counter(
            "tsa_events", "Events, by first verdict", ["verdict", "test"], registry=self.registry
        )
        self._alarms = Counter(
            "tsa_alarms", "Revisions with a severity", ["severity", "test"], registry=self.registry
        )
        self._latency = Histogram(
            "tsa_verdict_latency_seconds",
            "From the arrival of the frame that closed the window to the first verdict",
            buckets=(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0),
            registry=self.registry,
        )
        for test in ("true", "false"):  # `increase()` cannot see a series' first step unless it starts at 0
            for verdict in get_args(Verdict):
                self._events.labels(verdict, test)
            for severity in get_args(Severity):
                self._alarms.labels(severity, test)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)
        daemon.observers.append(self._count)

    def _count(self, message: EventMessage) -> None:
        test = str(message.test).lower()
        if message.severity:
            self._alarms.labels(message.severity, test).inc()
        if message.revision == 1:
            self._events.labels(message.verdict, test).inc()
            if message.latency_ms is not None:
                self._latency.observe(message.latency_ms / 1e3)

    def collect(self) -> Iterator[Metric]:
        daemon = self._daemon
        intake, status, health = daemon.intake, daemon.status.current, daemon.status.health
        queues, pmus = daemon.outbox.queues.items(), health.pmus.items()
        states = {state: state == status.state for state in ("running", "degraded", "blind")}
        yield _gauges("state", "1 for the current state", "state", states)
        yield _gauges("problem", "1 for each current problem", "kind", dict.fromkeys(status.problems, 1))
        yield _gauges("bundle_info", "The bundle in use", "bundle", {status.bundle or "none": 1})
        yield _gauge("ready", "1 if a fault could be assessed now", daemon.can_assess)
        yield _gauge("broker_connected", "1 while connected and subscribed", intake.live_link.up.is_set())
        yield _counter("broker_connections", "Connections made", intake.live_link.connections)
        yield _gauge("broker_round_trip_seconds", "Of the last probe", daemon.probe.round_trip_s)
        yield _gauge("data_age_seconds", "Host time less the newest instant's", status.data_age_s)
        yield _gauge("behind_seconds", "How long live frames have been queueing", intake.behind_s)
        yield _counter("messages", "MQTT messages taken in, test runs included", intake.counts.messages)
        yield _counter("frames", "Live frames taken in", health.frames)
        yield _counter("instants", "Live instants aligned", health.instants)
        yield _counters("dropped", "What was dropped, by reason", "reason", status.dropped)
        yield _gauge("test_runs", "Test runs under way", len(intake.runs))
        yield _gauge("store_bytes", "Size of the stored events", daemon.store.stored_bytes)
        yield _gauge("store_waiting", "Changes not yet on disk", daemon.store.waiting)
        yield _gauges("outbox_waiting", "Undelivered", "output", {n: len(c.waiting) for n, c in queues})
        yield _counters("delivered", "Messages delivered", "output", {n: c.delivered for n, c in queues})
        yield _gauge("pmus_reporting", "PMUs with usable data", len(health.reporting))
        yield _gauge("pmus_missing", "PMUs expected and silent", len(health.missing))
        yield _gauges("pmu_reporting", "1 with usable data", "pmu", {n: p.reporting for n, p in pmus})
        yield _gauges("pmu_rate_fps", "Frames a second", "pmu", {n: p.rate_fps for n, p in pmus})
        yield _gauges("pmu_loss_ratio", "Recent frames lost or unusable", "pmu", {n: p.loss for n, p in pmus})
        delays_s = {n: p.delay_ms and p.delay_ms / 1e3 for n, p in pmus}
        yield _gauges("pmu_delay_seconds", "Arrival after most PMUs", "pmu", delays_s)
        locked = {n: p.clock == "locked" for n, p in pmus}
        yield _gauges("pmu_clock_locked", "1 if its clock is locked and agrees", "pmu", locked)
        yield _gauge("snapshot_age_seconds", "Since its file was written", intake.snapshot_age_s)
        yield from self._margins()

    def _margins(self) -> Iterator[Metric]:
        service = self._daemon.margins
        margins, is_on = service.current, bool(self._daemon.bundle and self._daemon.config.margins.enabled)
        if margins.test:  # a replay says nothing of the grid, and must page nobody
            margins = Margins(state="unknown", reason="")
        states = {state: state == margins.state for state in get_args(State) if is_on}
        yield _gauges("margins_state", "1 for the current state", "state", states)
        rows = [row for row in margins.contingencies if not row.splits_grid]
        spare_s = {row.name: row.margin_ms / 1e3 for row in rows[:_MOST_MARGINS] if row.margin_ms is not None}
        yield _gauges(
            "margin_seconds", "Critical clearing time less the protection's", "contingency", spare_s
        )
        failing = sum(not row.holds for row in rows) if margins.total else None
        yield _gauge("margins_failing", "Contingencies that would not hold", failing)
        yield _gauge("margins_step_seconds", "How long the last screening took", service.step_s)


def _gauge(name: str, text: str, value: float | None) -> Metric:
    return GaugeMetricFamily(f"tsa_{name}", text, value)


def _counter(name: str, text: str, value: float) -> Metric:
    return CounterMetricFamily(f"tsa_{name}", text, value)


def _gauges(name: str, text: str, label: str, values: Mapping[str, float | None]) -> Metric:
    return _filled(GaugeMetricFamily(f"tsa_{name}", text, labels=[label]), values)


def _counters(name: str, text: str, label: str, values: Mapping[str, float | None]) -> Metric:
    return _filled(CounterMetricFamily(f"tsa_{name}", text, labels=[label]), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, float | None]) -> Metric:
    for label, value in values.items():
        if value is not None:
            family.add_metric([label], value)
    return family
