"""`tsadaemon check`: run a few seconds of data through the pipeline, and collect the findings and a map."""

from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from tsadaemon.arrays import Phasors
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.data_checks.inspection import CLOCK_OFFSET_DEG, SEE_CHECK, clock_finding
from tsadaemon.assess.data_checks.reporting import dropped_frames
from tsadaemon.assess.health import Finding, Health
from tsadaemon.assess.message import time_ns
from tsadaemon.assess.pipeline import Pipeline, assess_recording
from tsadaemon.checks.dead_voltages import DeadVoltages
from tsadaemon.checks.map_edits import as_toml
from tsadaemon.checks.proposal import Proposal
from tsadaemon.errors import InputError
from tsadaemon.estimation.measurement_model import measurement_model
from tsadaemon.estimation.steady import estimate_steady
from tsadaemon.formats.decoder import Decoder
from tsadaemon.formats.meaning.mapping import Omission, Reading
from tsadaemon.formats.recordings import read_with
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream.health import PmuHealth
from tsadaemon.words import listed

# The same data can be read again and again, through any map. Each piece comes with its time of arrival.
Source = Callable[[ChannelMap], Iterable[tuple[list[Frame] | Recording, float | None]]]
Message = tuple[str, bytes, float]  # topic, payload, arrival

_BEFORE_FAULT_NS = 40_000_000
_TRIAL_INSTANTS = 60


class Arriving(msgspec.Struct):
    magnitudes: dict[str, float | None]  # by channel, in volts or amperes
    health: PmuHealth


class Survey(msgspec.Struct):
    seconds: float
    newest_ns: int | None
    pmus: dict[str, Arriving]
    findings: list[Finding]
    proposed_map: str | None = None  # TOML, to stand in place of the present map
    remaining: list[Finding] | None = None  # what that map does not cure


def survey_of_file(path: Path, channel_map: ChannelMap, bundle: Bundle | None, seconds: float) -> Survey:
    """Of the start of a recording, up to its first fault."""
    omissions: list[Omission] = []
    reading = Reading(channel_map, first_s=seconds, report=omissions.append)
    rows = _start_of(path, reading, seconds)
    starts = {channel_map.model_dump_json(): rows}  # by the map that they were read through

    def source(trial: ChannelMap) -> list[tuple[Recording, None]]:
        if (key := trial.model_dump_json()) not in starts:
            starts[key] = _start_of(path, Reading(trial, first_s=seconds, report=lambda _: None), seconds)
        return [(starts[key][:count].copy(), None)]

    fault = next((found.message.fault_time for found in assess_recording(None, [rows.copy()])), None)
    count = np.count_nonzero(rows.t_ns <= time_ns(fault) - _BEFORE_FAULT_NS) if fault else len(rows)
    result = survey(source, channel_map, bundle, seconds, reading.in_volts)
    for omission in omissions:
        if not omission.could_hide_fault:
            omission.log()
            continue
        result.findings.append(Finding("left_out", f"{omission.text}."))
        if result.remaining is not None:
            result.remaining.append(result.findings[-1])
    return result


def _start_of(path: Path, reading: Reading, seconds: float) -> Recording:
    parts, end_ns = [], None
    for chunk in read_with(reading, path):
        end_ns = end_ns or int(np.median(chunk.t_ns[:3])) + round(seconds * NS)
        parts.append(chunk[chunk.t_ns <= end_ns])
        if np.median(chunk.t_ns[-3:]) >= end_ns:
            break
    return Recording.joined(parts)


def message_source(messages: list[Message], prefix: str, malformed: dict[int, str]) -> Source:
    """Why each bad message is bad goes into `malformed`, by its position."""

    def read(channel_map: ChannelMap) -> Iterator[tuple[list[Frame] | Recording, float]]:
        notes: list[str] = []
        decoder = Decoder(channel_map, prefix, notes.append)
        for position, (topic, payload, arrived_s) in enumerate(messages):
            try:
                yield decoder.decode(topic, payload), arrived_s
            except InputError as error:
                notes.append(str(error))
            while notes:
                malformed.setdefault(position, f"on {topic}, {notes.pop()}")

    return read


def survey(
    source: Source,
    channel_map: ChannelMap,
    bundle: Bundle | None,
    seconds: float,
    in_volts: Container[tuple[str, str]] = (),
) -> Survey:
    everything, health = _through_pipeline(source, channel_map, None, seconds)
    rows = everything.recent(seconds)
    pmus = {name: Arriving({}, pmu) for name, pmu in health.pmus.items()}
    for (pmu, channel), values in zip(rows.layout.channels, abs(rows.phasors).T, strict=True):
        known = values[~np.isnan(values)]
        pmus[pmu].magnitudes[channel] = float(f"{np.median(known):.6g}") if len(known) else None
    span_s = float(rows.t_ns[-1] - rows.t_ns[0]) / NS if len(rows) else 0.0
    result = Survey(round(span_s, 3), health.newest_ns, pmus, _findings(source, channel_map, bundle, seconds))
    if not bundle and len(rows):  # a bundle knows each bus's voltage, and finds a dead one as `scale`
        voltages = DeadVoltages(None, in_volts)
        voltages.add(rows)
        if dead := voltages.finding():
            result.findings = [dead, *(one for one in result.findings if one.kind != "dead")]
    if bundle and result.findings and len(rows) > 1:
        proposal = Proposal(lambda trial: _first_rows(source, trial), channel_map, bundle)
        if proposal.findings:
            result.findings += proposal.findings
            result.proposed_map = as_toml(proposal.channel_map)
            result.remaining = _findings(source, proposal.channel_map, bundle, seconds)
    return result


def _through_pipeline(
    source: Source, channel_map: ChannelMap, bundle: Bundle | None, seconds: float
) -> tuple[Pipeline, Health]:
    pipeline, now_s = Pipeline(bundle), None
    for data, now_s in source(channel_map):
        pipeline.push(data, now_s)
    pipeline.finish()
    return pipeline, pipeline.health(now_s, seconds)


def _first_rows(source: Source, channel_map: ChannelMap) -> Recording:
    pipeline = Pipeline(None)
    for data, now_s in source(channel_map):
        pipeline.push(data, now_s)
        if pipeline.instants >= _TRIAL_INSTANTS:
            break
    pipeline.finish()
    rows = pipeline.recent(10)[:_TRIAL_INSTANTS]
    if not len(rows):
        raise InputError("no frame can be read with this channel map")
    return rows


def _findings(
    source: Source, channel_map: ChannelMap, bundle: Bundle | None, seconds: float
) -> list[Finding]:
    pipeline, health = _through_pipeline(source, channel_map, bundle, seconds)
    findings = [msgspec.structs.replace(one, text=one.text.replace(SEE_CHECK, "")) for one in health.findings]
    if dropped := dropped_frames(health):
        findings.append(Finding("dropped", dropped))
    inspection = pipeline.inspection
    if bundle and inspection and inspection.x is not None:
        findings += _from_state_estimate(
            inspection.x,
            bundle,
            {pmu for one in findings if one.kind in ("flows", "clock_offset") for pmu in one.pmus},
        )
    if health.reporting and not inspection:
        findings.append(
            Finding("short", "There is too little data before the first fault, or the end, to check.")
        )
    if health.state == "blind" and not findings:
        findings.append(Finding("missing", health.reason))
    return findings


def _from_state_estimate(x: Phasors, bundle: Bundle, already_named: set[str]) -> Iterator[Finding]:
    """Bad data in a state estimate. This also tests PMUs that have no PMU at a neighbouring bus."""
    layout = bundle.placement.layout
    if np.isnan(x).all():
        return
    state = estimate_steady(measurement_model(bundle.placement), x, bundle.prior)[0]
    bad = [layout.channels[column] for column in np.flatnonzero(state.bad)]
    if bad := [channel for channel in bad if channel[0] not in already_named]:
        text = f"The rest of the network contradicts {listed(['.'.join(channel) for channel in bad])}."
        yield Finding("flows", text, tuple(dict.fromkeys(pmu for pmu, _ in bad)))
    elif not already_named:
        offsets_deg = np.degrees(state.offsets_rad)
        if off := np.flatnonzero(abs(offsets_deg) > 2 * CLOCK_OFFSET_DEG).tolist():
            yield clock_finding({pmu: float(offsets_deg[pmu]) for pmu in off}, bundle.placement)
