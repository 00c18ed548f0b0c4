"""Plays a recording through the daemon's pipeline, and warns where its data could have hidden a fault."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.data_checks.reporting import dropped_frames
from tsadaemon.assess.health import Health
from tsadaemon.assess.monitor import Revision
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.checks.coverage import Coverage
from tsadaemon.checks.dead_voltages import DeadVoltages
from tsadaemon.detection.hazard import DEFAULT_LIMITS, HazardLimits
from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.mapping import Omission, Reading
from tsadaemon.formats.recordings import read_with
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.words import listed


class Playback:
    """`files` are the parts of one recording."""

    def __init__(
        self,
        files: Sequence[Path | str],
        channel_map: ChannelMap,
        bundle: Bundle | None,
        hazards: HazardLimits = DEFAULT_LIMITS,
    ) -> None:
        self.label = " + ".join(map(str, files))
        self.could_miss_faults = True  # until the whole recording has been seen
        self._left_something_out = False
        reading = Reading(channel_map, report=self._note)
        self._chunks = read_with(reading, files)
        self._voltages = DeadVoltages(bundle.placement.layout if bundle else None, reading.in_volts)
        self._pipeline, self._coverage = Pipeline(bundle, hazards=hazards), Coverage(bundle)

    def _note(self, omission: Omission) -> None:
        self._left_something_out |= omission.could_hide_fault
        omission.log()

    def revisions(self) -> Iterator[Revision]:
        """Ends by logging any warnings, or with an `InputError` if no fault could have been found at all."""
        is_quiet = True
        for revision in self._played():
            is_quiet = False
            yield revision
        health, dead = self._pipeline.health(), self._voltages.finding()
        if not (self._coverage.instants and health.instants):
            raise InputError(f"{self.label}: {_why_unwatched(health)}")
        if is_quiet and dead and self._voltages.all_are_dead:
            raise InputError(f"{self.label}: {dead.text}")
        blind_spots = _blind_spots(health, self._coverage) + ([dead.text] if dead else [])
        unsteady = self._voltages.interruptions() or self._voltages.excursions() or self._voltages.frozen()
        if is_quiet and unsteady and not blind_spots:
            blind_spots.append(unsteady)  # beside an event, it may be the event itself
        has_unknown_voltages = any(map(_could_hold_a_voltage, health.unknown))
        self.could_miss_faults = bool(blind_spots) or self._left_something_out or has_unknown_voltages
        for warning in (*_remarks(health), *blind_spots):
            logging.getLogger(__name__).warning("%s: %s", self.label, warning)

    def _played(self) -> Iterator[Revision]:
        try:
            for chunk in self._chunks:
                self._coverage.add(chunk)
                self._voltages.add(chunk)
                yield from self._pipeline.push(chunk)
        except InputError:
            yield from self._pipeline.finish()  # what was read before the error still counts
            raise
        yield from self._pipeline.finish()


def _could_hold_a_voltage(name: str) -> bool:
    """`name` is a PMU or a `PMU.channel` that the bundle does not have."""
    _, dot, channel = name.rpartition(".")
    return not (dot and channel.startswith("I"))


def _why_unwatched(health: Health) -> str:
    if health.unknown and not health.instants:
        return (
            f"the bundle has none of its PMUs ({listed(health.unknown, 3)}): map them (`tsadaemon check` "
            "proposes how), or use --bundle none to only find the faults"
        )
    if health.dropped["bad_stat"]:
        return "its STAT words, or its status column, mark every voltage as bad"
    if health.instants:
        return "it has no voltage, which is what faults are found by"
    return "it holds no usable frame"


def _blind_spots(health: Health, coverage: Coverage) -> list[str]:
    """Why a fault could have been missed, or a verdict be wrong."""
    doubts = [finding.text for finding in health.findings if finding.doubt]
    if not doubts and health.state == "blind" and not coverage.is_too_short:
        doubts.append(health.reason)
    return [text for text in (*doubts, coverage.shortfall(), dropped_frames(health)) if text]


def _remarks(health: Health) -> list[str]:
    """Channels that only the data or only the bundle has, and clocks that make the times doubtful."""
    kinds = ("unknown", "missing_channels", "clock")
    return [one.text for one in health.findings if one.kind in kinds and not one.doubt]
