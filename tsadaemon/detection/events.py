"""An event: the faults of one disturbance, and its own buffer of the frames around them."""

from datetime import UTC, datetime

from tsadaemon.estimation.fault import Fault
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream.ring import Ring

LEAD_IN_NS = NS
LONGEST_NS = 30 * NS  # however many faults follow one another, an event ends after this


def event_id(start_ns: int, run: str | None) -> str:
    """The start to a tenth of a second: coarse, so that daemons that lost different frames still agree."""
    seconds, tenths = divmod((start_ns + NS // 20) // (NS // 10), 10)
    stamp = f"{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%S}.{tenths}Z"
    return f"{run}-{stamp}" if run else stamp


class Event:
    def __init__(self, stream: Ring, start_ns: int) -> None:
        self.start_ns = start_ns
        self.faults: list[Fault] = []
        self._stream = stream
        self._buffer = Ring(stream.layout, (LEAD_IN_NS + LONGEST_NS) / NS)

    @property
    def fault_on(self) -> bool:
        return bool(self.faults) and self.faults[-1].clear_ns is None

    def is_further(self, fault: Fault) -> bool:
        """Whether the triggers' news is of a further fault, and not of the latest one again."""
        return not self.faults or not (self.fault_on or fault.start_ns == self.faults[-1].start_ns)

    def note(self, fault: Fault) -> None:
        self.faults = [*(self.faults if self.is_further(fault) else self.faults[:-1]), fault]
        self.start_ns = self.faults[0].start_ns

    def first_frame_from(self, t_ns: int) -> int | None:
        return self._stream.first_from(t_ns)

    def fill(self, late: Recording) -> None:
        self._buffer.fill(late)

    def recording(self, until_ns: int) -> Recording:
        """From the lead-in to `until_ns`."""
        first_ns = self.start_ns - LEAD_IN_NS
        if len(rows := self._stream.between(max(first_ns, self._buffer.newest_ns + 1), until_ns)):
            self._buffer.extend(rows)
        return self._buffer.between(first_ns, until_ns)
