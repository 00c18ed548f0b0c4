"""An event's disturbances and frames, in bounded memory however long it stays open."""

from datetime import UTC, datetime

from tsadaemon.detection.disturbance import Disturbance, Findings
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream.ring import Ring

PRE_FAULT_NS = NS
LONGEST_SEQUENCE_NS = 30 * NS
SAME_SWITCHING_NS = NS // 50  # a time that is corrected moves by less than this
_JOINS_NS = 10 * NS  # a disturbance this soon after the last is assessed together with it
_ROOM_NS = 6 * NS  # that a sequence must have left, to take a further disturbance
_TAIL_NS = 9 * NS  # of the newest frames, in the recording of an event that has outlasted its sequence
_MOST_LISTED = 100  # disturbances of earlier sequences; past this, those in the middle go


def event_id(start_ns: int, run: str | None) -> str:
    """The start to a tenth of a second: coarse, so that daemons that lost different frames still agree."""
    seconds, tenths = divmod((start_ns + NS // 20) // (NS // 10), 10)
    stamp = f"{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%S}.{tenths}Z"
    return f"{run}-{stamp}" if run else stamp


class DisturbanceSequence:
    """Disturbances that are assessed together, from one pre-fault state, and the frames around them."""

    def __init__(self, stream: Ring, start_ns: int) -> None:
        self.start_ns, self._stream = start_ns, stream
        self.disturbances: list[Disturbance] = []
        self.buffer = Ring(stream.layout, (PRE_FAULT_NS + LONGEST_SEQUENCE_NS) / NS)

    @property
    def last_ns(self) -> int:
        """The last switching so far."""
        return max((one.last_ns for one in self.disturbances), default=self.start_ns)

    def recording(self, until_ns: int) -> Recording:
        """From the pre-fault frames to `until_ns`, or to the longest that a sequence keeps."""
        first_ns, until_ns = self.start_ns - PRE_FAULT_NS, min(until_ns, self.start_ns + LONGEST_SEQUENCE_NS)
        if len(rows := self._stream.between(max(first_ns, self.buffer.newest_ns + 1), until_ns)):
            self.buffer.extend(rows)
        return self.buffer.between(first_ns, until_ns)


class Event:
    """Usually one sequence. While a hazard keeps it open, later disturbances begin further ones."""

    def __init__(self, stream: Ring, start_ns: int, opened_ns: int) -> None:
        """It is recorded from `start_ns`, which is before `opened_ns` where no disturbance opened it."""
        self.sequence, self._stream, self.opened_ns = DisturbanceSequence(stream, start_ns), stream, opened_ns
        self._earlier: list[Disturbance] = []
        self._first_frames: Recording | None = None  # of the first sequence, once there is another

    @property
    def disturbances(self) -> list[Disturbance]:
        return self._earlier + self.sequence.disturbances

    @property
    def fault_on(self) -> Disturbance | None:
        return next((one for one in self.sequence.disturbances if one.is_on), None)

    def note(self, findings: Findings, is_settled: bool) -> None:
        """`is_settled`: the grid is quiet enough for a new disturbance to be assessed by itself."""
        sequence, floor_ns = self.sequence, self._earlier[-1].t_ns + SAME_SWITCHING_NS if self._earlier else 0
        told = [one for one in findings.disturbances if one.t_ns > floor_ns]
        known_ns = sequence.disturbances[-1].t_ns + SAME_SWITCHING_NS if sequence.disturbances else 0
        new = [one for one in told if one.t_ns > known_ns]
        if new and not self.fault_on and self._stands_alone(new[0].t_ns, is_settled):
            self._begin_sequence(new[0].t_ns)
            sequence, told = self.sequence, new
        sequence.disturbances = [one for one in sequence.disturbances if one.t_ns < findings.from_ns] + told
        if sequence.disturbances:
            sequence.start_ns = sequence.disturbances[0].t_ns

    def recording(self, until_ns: int) -> Recording:
        """The first sequence's frames, the present one's and the newest, with gaps where they do not meet."""
        parts = [self.sequence.recording(until_ns), self._stream.between(until_ns - _TAIL_NS, until_ns)]
        kept = [self._first_frames] if self._first_frames else []
        for part in parts:
            if len(rest := part[part.t_ns.searchsorted(kept[-1].t_ns[-1], "right") :] if kept else part):
                kept.append(rest)
        return kept[0] if len(kept) == 1 else Recording.joined(kept)

    def _stands_alone(self, t_ns: int, is_settled: bool) -> bool:
        sequence = self.sequence
        is_full = t_ns > sequence.start_ns + LONGEST_SEQUENCE_NS - _ROOM_NS
        return is_settled or is_full or not sequence.disturbances or t_ns > sequence.last_ns + _JOINS_NS

    def _begin_sequence(self, start_ns: int) -> None:
        self._first_frames = self._first_frames or self.sequence.recording(start_ns - PRE_FAULT_NS)
        self._earlier = self.disturbances
        del self._earlier[_MOST_LISTED // 2 : -_MOST_LISTED // 2]
        self.sequence = DisturbanceSequence(self._stream, start_ns)
