"""All that is known of the grid since it was last quiet: its frames, cleaned, and its switchings."""

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors, kernel
from tsadaemon.estimation import noise
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.estimation.pre_fault import PreFaultState
from tsadaemon.estimation.quality import Quality
from tsadaemon.estimation.topology import EpisodeFrames, Topology
from tsadaemon.estimation.topology_search import identify
from tsadaemon.frames.recording import MISSING, NS, Recording
from tsadaemon.grid.placement import VOLTAGE

EDGE_CYCLES = 1.1  # how far the filter smears an edge, with a little for not knowing it exactly
_SURE_CYCLES = 1.3  # the same, for an edge that is timed from few frames
_BAD_FRAMES = 3  # a channel that is bad in so many frames is set aside for the whole event
_NOTABLE_OFFSET_RAD = np.radians(1.0)


class EventHistory:
    """The detector writes it, and the look-ahead reads it. Row 0 is the pre-fault state."""

    def __init__(self, model: MeasurementModel, before: PreFaultState) -> None:
        self.model, self.before = model, before
        self.cycle_ns = round(NS / model.case.nominal_hz)
        self.topologies = [Topology.of(state) for state in before.states]  # after the last switching
        self.episodes: list[EpisodeFrames] = []  # the frames that those were found from, for each episode
        self.edges_ns: list[int] = []  # each switching, and each fault's start and clearing
        self.fault_on_ns: int | None = None  # the start of a fault that is still on
        self.slow_filter = False  # the edges are smeared far beyond two cycles, as by M-class PMUs
        self.t_ns = np.array([before.quiet.origin_ns])
        # Calibrated, with NaN where lost or bad.
        self.phasors: Phasors = (before.quiet.phasors * before.gains)[None]
        self.set_aside, self._late = np.zeros((2, model.channels), bool)
        self._raw = np.full(model.channels, MISSING, np.complex64)
        self._came, self._bad, self._held = np.zeros((3, model.channels), np.int64)  # counts of frames

    @property
    def t_s(self) -> Floats:
        return np.asarray((self.t_ns - self.t_ns[0]) / NS)

    def extend(self, rows: Recording, bad: Ints) -> None:
        """Take in the rows that are new, without their `bad` channels."""
        first = rows.t_ns.searchsorted(self.t_ns[-1], "right")
        t_ns, raw = rows.t_ns[first:], rows.phasors[first:]
        if not len(t_ns):
            return
        gains = self.before.gains / self.model.placement.base
        phasors = _read(raw, self._raw, gains, self.model.voltage_of, self._came, self._held)
        phasors *= np.exp(-1j * self.before.quiet.drift * (t_ns - self.t_ns[0]) / NS)[:, None]
        self._bad[bad] += len(t_ns)
        phasors[:, bad] = phasors[:, self.set_aside] = MISSING
        self.t_ns, self.phasors = np.concatenate([self.t_ns, t_ns]), np.concatenate([self.phasors, phasors])

    def set_aside_bad_channels(self, late: Flags) -> None:
        """One that was bad for long may have been a little wrong before and after, so all its values go."""
        self.set_aside |= self._bad >= _BAD_FRAMES
        self._late = self.set_aside & late[self.model.placement.layout.pmu_of]
        self.phasors[:, self.set_aside] = MISSING

    def best_frames(self, start_ns: int, end_ns: int, count: int, edges_ns: list[int]) -> Phasors:
        """Those between two times with the most channels. A smeared one only if there is no other."""
        inside = np.flatnonzero((self.t_ns > start_ns) & (self.t_ns <= end_ns))
        channels = np.count_nonzero(~np.isnan(self.phasors[inside]), axis=1)
        inside, channels = inside[channels > 0], channels[channels > 0]
        cycles = abs(self.t_ns[inside, None] - edges_ns).min(axis=1) / self.cycle_ns
        if not (is_sharp := cycles >= EDGE_CYCLES).any():
            return np.asarray(self.phasors[inside[np.argsort(-cycles)[:1]]])
        if (cycles >= _SURE_CYCLES).any():
            is_sharp = cycles >= _SURE_CYCLES
        best = np.argsort(-channels[is_sharp], kind="stable")[:count]
        return np.asarray(self.phasors[inside[is_sharp][best]])

    def is_whole(self, channel: int, edge_ns: int) -> bool:
        """Whether a channel lost no frame around an edge."""
        return not np.isnan(self.phasors[abs(self.t_ns - edge_ns) < 2 * self.cycle_ns, channel]).any()

    def if_cleared(self, until_ns: int) -> tuple[list[Topology], EpisodeFrames]:
        """What clearing the fault that is still on would leave."""
        assert self.fault_on_ns is not None
        during = self.best_frames(self.fault_on_ns, until_ns, 1, [self.fault_on_ns])
        seen = EpisodeFrames(during, during[:0], np.zeros(self.model.machines, bool))
        return identify(self.model, self.before.impedances, self.topologies, seen), seen

    def quality(self) -> Quality:
        placement, before, state = self.model.placement, self.before, self.before.states[0]
        layout, is_voltage = placement.layout, placement.kind == VOLTAGE
        set_aside: dict[str, str] = {}
        repaired = {
            layout.pmus[index]: f"its angles were {np.degrees(state.offsets_rad[index]):+.1f}° off"
            for index in np.flatnonzero(abs(state.offsets_rad) > _NOTABLE_OFFSET_RAD)
        }
        came = self._came > 0
        troubles: list[tuple[Flags, str, str]] = [
            (self.set_aside, "its readings contradict its neighbours'", "contradicts the other readings"),
            (self._late, "its values are late", "is late"),
            (came & (self._held >= self._came - 1) & (self._held > 0), "its values are frozen", "is frozen"),
            (state.bad, "its voltage does not fit the network", "does not fit the network"),
            (
                came & is_voltage & np.isnan(before.quiet.phasors),
                "it sent nothing just before the event",
                "",
            ),
        ]
        for channels, of_pmu, of_current in troubles:
            for pmu, name in (layout.channels[k] for k in np.flatnonzero(channels & ~is_voltage)):
                repaired[pmu] = f"{name} {of_current}, and was left out"
            set_aside |= {layout.channels[k][0]: of_pmu for k in np.flatnonzero(channels & is_voltage)}
        is_kept = came & is_voltage & ~self.set_aside & (self._held < self._came - 1)
        lost = len(self.t_ns) - 1 - self._came + self._held + self._bad
        return Quality(
            missing=[layout.channels[k][0] for k in np.flatnonzero(is_voltage & ~came)],
            set_aside=set_aside,
            repaired={pmu: what for pmu, what in repaired.items() if pmu not in set_aside},
            frames_lost=int(lost[is_kept].sum()),
        )


@kernel
def _read(
    raw: Phasors, previous: Phasors, gains: Phasors, voltage_of: Ints, came: Ints, held: Ints
) -> Phasors:
    frames = np.empty(raw.shape, np.complex128)
    for row in range(len(raw)):
        noise.read_frame(raw[row], previous, gains, voltage_of, frames[row])
        for channel, value in enumerate(raw[row]):
            came[channel] += value == value and (value != 0 or raw[row, voltage_of[channel]] != 0)
            held[channel] += (
                value == previous[channel] and value != 0 and frames[row, channel] != frames[row, channel]
            )
        noise.remember(raw[row], previous)
    return frames
