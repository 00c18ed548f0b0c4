"""Findings about which PMUs report and how well, and the state (running, degraded, blind) that results."""

from collections.abc import Iterable, Mapping

import numpy as np

from tsadaemon.assess.health import Finding, Health, State
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream import rows
from tsadaemon.stream.health import PmuHealth
from tsadaemon.words import listed

_LEAST_SHARE_REPORTING = 0.2
_MUCH_LOSS = 0.05
_FROZEN_NS = NS // 2

# Findings of these kinds do not affect a verdict, so they leave the state `running`.
_HARMLESS = frozenset({"unknown", "frequency_unit", "slow_pmus"})


def delivery_findings(pmus: Mapping[str, PmuHealth], unknown: list[str], wait_s: float) -> Iterable[Finding]:
    fastest = max((pmu.rate_fps or 0 for pmu in pmus.values()), default=0)
    groups: dict[str, dict[str, str]] = {}  # kind, PMU, detail
    for name, pmu in pmus.items():
        for kind, detail in _troubles(pmu, fastest, wait_s):
            groups.setdefault(kind, {})[name] = f"{name} ({detail})" if detail else name
    for kind, heading in {
        "missing": "Nothing usable comes from {}.",
        "wrong_time": "Stamps are far from the other PMUs', so frames are dropped: {}.",
        "late": "Frames come too late to be used: {}.",
        "delayed": "Some PMUs are slow, so a first verdict is given without them (see stream.wait_ms): {}.",
        "bad_data": "The STAT word marks the data as bad: {}.",
        "clock": "The STAT word says that the clock cannot be trusted: {}.",
        "loss": "Frames are being lost: {}.",
        "slow_pmus": "Some PMUs report more slowly than the rest: {}.",
    }.items():
        if kind in groups:
            yield Finding(kind, heading.format(listed(list(groups[kind].values()))), tuple(groups[kind]))
    if unknown:
        yield Finding("unknown", f"Left out, having no place in the bundle: {listed(unknown)}.")


def _troubles(pmu: PmuHealth, fastest_fps: float, wait_s: float) -> Iterable[tuple[str, str]]:
    if pmu.bad_data:
        yield "bad_data", ""
    elif pmu.clock == "wrong":
        yield "wrong_time", f"{pmu.stamp_offset_s:+,.3f} s"
    elif not pmu.reporting:
        is_late = pmu.delay_ms is not None and pmu.delay_ms >= 1e3 * wait_s
        yield ("late", f"{pmu.delay_ms:.0f} ms") if is_late else ("missing", "")
    else:
        if pmu.clock != "locked":
            details = {"arrival": "stamped on arrival", "failed": "the clock has failed"}
            yield "clock", details.get(pmu.clock, "sync lost")
        if pmu.delay_ms is not None and pmu.delay_ms >= 1e3 * wait_s:
            yield "delayed", f"{pmu.delay_ms:.0f} ms behind"
        if pmu.loss > _MUCH_LOSS:
            yield "loss", f"{pmu.loss:.0%}"
        if pmu.rate_fps and pmu.rate_fps < 0.75 * fastest_fps:
            yield "slow_pmus", f"{pmu.rate_fps:.0f} fps"


def channel_findings(recent: Recording, reporting: list[str]) -> Iterable[Finding]:
    """For data in a bundle's layout: channels that a PMU lacks, and PMUs that repeat one value."""
    layout = recent.layout
    last = recent[int(np.searchsorted(recent.t_ns, recent.t_ns[-1] - 2 * _FROZEN_NS)) :]
    is_reporting = np.isin(layout.pmus, reporting)
    absent = np.flatnonzero(np.isnan(last.phasors).all(axis=0) & is_reporting[layout.pmu_of])
    if len(absent):
        names = [".".join(layout.channels[column]) for column in absent]
        pmus = tuple(dict.fromkeys(layout.channels[column][0] for column in absent))
        yield Finding("missing_channels", f"These channels never come: {listed(names)}.", pmus)
    if last.t_ns[-1] - last.t_ns[0] >= _FROZEN_NS:
        real = last.phasors.real
        moves = np.fmax.reduce(real, axis=0) > np.fmin.reduce(real, axis=0)
        frozen = np.flatnonzero(is_reporting & ~rows.by_pmu(moves[None], last)[0])
        if len(frozen):
            pmus = tuple(layout.pmus[index] for index in frozen)
            yield Finding("frozen", f"The same values come again and again from {listed(pmus)}.", pmus)


def dropped_frames(health: Health) -> str:
    """A sentence about frames that were lost to their stamps or values, if any were."""
    reasons = ("bunched", "late", "wrong_time", "bad_value", "replayed")
    counts = {reason: health.dropped[reason] for reason in reasons}
    if health.dropped["duplicate"] > 0.4 * health.frames:  # as when stamps are cut to tenths of a second
        counts["duplicate"] = health.dropped["duplicate"]
    named = [f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items() if count]
    return f"Of {health.frames:,} frames, some were dropped: {', '.join(named)}." if named else ""


def state_of(pmus: Mapping[str, PmuHealth], findings: list[Finding], has_bundle: bool) -> tuple[State, str]:
    frozen = {name for finding in findings if finding.kind == "frozen" for name in finding.pmus}
    working = sum(pmu.reporting and name not in frozen for name, pmu in pmus.items())
    doubts = [finding.text for finding in findings if finding.doubt]
    if doubts and working:
        return "blind", doubts[0]
    troubles = [finding.text for finding in findings if finding.kind not in _HARMLESS]
    if not working or (has_bundle and working < _LEAST_SHARE_REPORTING * len(pmus)):
        causes = [finding.text for finding in findings if finding.kind in ("unknown", "bad_data", "frozen")]
        seen = (
            f"Only {working} of {len(pmus)} PMUs give usable data." if working else "No usable frames arrive."
        )
        return "blind", " ".join([seen, *causes[:1]])
    return ("degraded", " ".join(troubles[:3])) if troubles else ("running", "")
