"""A recording through the daemon's pipeline, and what is worth saying about its data beside the verdicts."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.data_checks.reporting import dropped_frames
from tsadaemon.assess.health import Health
from tsadaemon.assess.monitor import Revision
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.checks.coverage import Coverage
from tsadaemon.errors import InputError
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.words import listed


class Playback:
    """`files` are the parts of one recording."""

    def __init__(self, files: Sequence[Path | str], channel_map: ChannelMap, bundle: Bundle | None) -> None:
        self.label = " + ".join(map(str, files))
        self.could_miss_faults = True  # until the whole recording has been seen
        self._chunks = read_recording(files, channel_map)
        self._pipeline, self._coverage = Pipeline(bundle), Coverage(bundle)

    def revisions(self) -> Iterator[Revision]:
        """Ends by logging any warnings, or with an `InputError` if no fault could have been found at all."""
        try:
            for chunk in self._chunks:
                self._coverage.add(chunk)
                yield from self._pipeline.push(chunk)
        except InputError:
            yield from self._pipeline.finish()  # what was read before the error still counts
            raise
        yield from self._pipeline.finish()
        health = self._pipeline.health()
        if not (self._coverage.instants and health.instants):
            raise InputError(f"{self.label}: {_why_unwatched(health)}")
        blind_spots = _blind_spots(health, self._coverage)
        self.could_miss_faults = bool(blind_spots)
        for warning in (*_left_out(health), *blind_spots):
            logging.getLogger(__name__).warning("%s: %s", self.label, warning)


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


def _left_out(health: Health) -> list[str]:
    """Channels that only the data or only the bundle has, as a slip in the channel map leaves them."""
    kinds = ("unknown", "missing_channels")
    return [one.text for one in health.findings if one.kind in kinds and not one.doubt]
