"""Gets the assessor's verdicts on one sequence. After an error or bad data, a verdict is never confident."""

import logging
from dataclasses import replace
from typing import Protocol

import msgspec

from tsadaemon.assess.bundle_detector import BundleDetector
from tsadaemon.assess.event import DisturbanceSequence
from tsadaemon.assess.message import Assessment
from tsadaemon.assess.outcome import MachinesAtRisk
from tsadaemon.assess.wording import duration, fault_name
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.words import name_machines

_UNSURE = 0.2  # about the share of faults that are unstable: bad data cannot show a smaller risk


class DataChecks(Protocol):
    """What the last check of the stream's data found."""

    doubts: list[str]  # while there are any, no verdict is confident
    refusal: str | None  # while set, every verdict is `unassessable` for this reason


class Verdicts:
    def __init__(
        self,
        checks: DataChecks,
        detector: BundleDetector,
        sequence: DisturbanceSequence,
        at_risk: MachinesAtRisk,
        event_id: str,
    ) -> None:
        self._checks, self._detector, self._sequence = checks, detector, sequence
        self._at_risk, self._event_id = at_risk, event_id
        self._assessor, self._prepares, self._has_late_values = detector.assessor(), True, False

    def fill(self, late: Recording) -> None:
        """Take slow PMUs' values for frames that the sequence holds."""
        self._sequence.buffer.fill(late)
        self._has_late_values = True

    def reread(self) -> None:
        """Start from the pre-fault frames again, if values have come for it since it was read."""
        if self._has_late_values:
            self._assessor, self._has_late_values = self._detector.assessor(), False

    def prepare(self, now_ns: int) -> None:
        if self._prepares and not self._checks.refusal:
            try:
                self._assessor.prepare(self._sequence.recording(now_ns), self._sequence.disturbances)
            except Exception:  # it is tried again for the verdict, which then says what failed
                self._prepares = False

    def while_on(self, now_ns: int, ended: bool) -> Assessment:
        fault = next(one for one in self._sequence.disturbances if one.is_on)
        on, named = duration((now_ns - fault.t_ns) / NS), fault_name(fault)
        state = f"The data ends {on} into the {named}" if ended else f"The {named} is still on after {on}"
        found = self.assess(now_ns)
        if found.verdict == "unstable":
            who = name_machines(found.machines) if found.machines else "a machine"
            return replace(found, reason=f"{state}, and {who} will slip even if it is cleared now.")
        advice = "its clearing was not seen" if ended else "a breaker may be stuck"
        return Assessment("unassessable", f"{state}: {advice}.", quality=found.quality)

    def assess(self, until_ns: int) -> Assessment:
        sequence = self._sequence
        if self._checks.refusal:
            return Assessment("unassessable", self._checks.refusal)
        try:
            found = self._assessor.assess(sequence.recording(until_ns), sequence.disturbances)
        except Exception as error:
            logging.getLogger(__name__).exception("the assessment of %s failed", self._event_id)
            return Assessment(
                "unassessable", f"The assessment failed ({type(error).__name__}): check the grid."
            )
        self._at_risk.note(found)
        doubts = list(self._checks.doubts)
        if found.verdict == "stable" and any(one.in_gap for one in sequence.disturbances):
            doubts.append("The fault began or was cleared during a gap in the data.")
        return _doubted(found, doubts) if doubts else found


def _doubted(found: Assessment, doubts: list[str]) -> Assessment:
    quality = msgspec.structs.replace(found.quality, doubts=[*found.quality.doubts, *doubts])
    if found.verdict == "unassessable":
        return replace(found, reason=f"The event cannot be assessed: {doubts[0]}", quality=quality)
    guess = f"it is only a guess that the grid is {found.verdict}"
    result = "whether the grid is stable cannot be told" if found.verdict == "uncertain" else guess
    reason = f"{doubts[0].removesuffix('.')}, so {result}."
    p_unstable = min(max(found.p_unstable or 0.0, _UNSURE), 1 - _UNSURE)
    return replace(found, verdict="uncertain", reason=reason, quality=quality, p_unstable=p_unstable)
