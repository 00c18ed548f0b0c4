"""Frames that do not fit the timeline are held for a moment, in case most PMUs have jumped together."""

from collections import Counter
from dataclasses import dataclass, field

from tsadaemon.frames.recording import NS
from tsadaemon.stream.instants import SAME_INSTANT_NS, Parcel, is_most
from tsadaemon.stream.timeline import MAX_PENDING

_SAME_RIVAL_NS = 2 * NS
_MAX_RIVALS = 16


@dataclass(slots=True, eq=False)
class Rival:
    """Another time, which some PMUs keep. It takes three frames running to show that a PMU means it."""

    first_ns: int
    last_ns: int
    since_s: float  # from when it has been sending while the timeline stood still
    once: int = 0
    twice: int = 0
    thrice: int = 0
    held: list[tuple[Parcel, str]] = field(default_factory=list)  # each with why it would be dropped

    @property
    def advances(self) -> bool:
        return bool(self.thrice) and self.last_ns - self.first_ns > 2 * SAME_INSTANT_NS

    def has_lasted(self, seconds: float) -> bool:
        return self.held[-1][0].arrived_s - self.since_s >= seconds or len(self.held) > MAX_PENDING


class Rivals:
    def __init__(self, pause_s: float, dropped: Counter[str]) -> None:
        self.rivals: list[Rival] = []  # the one last heard from is last
        self._pause_s = pause_s
        self._dropped = dropped

    def hold(self, parcel: Parcel, reason: str) -> Rival:
        rival = self._rival_near(parcel)
        if len(rival.held) > max(MAX_PENDING, 4 * rival.once.bit_count()):
            self.dismiss(rival)
        if not rival.held or parcel.arrived_s - rival.held[-1][0].arrived_s > self._pause_s:
            rival.since_s = parcel.arrived_s
        rival.held.append((parcel, reason))
        rival.first_ns, rival.last_ns = min(rival.first_ns, parcel.t_ns), parcel.t_ns
        rival.thrice |= rival.twice & parcel.told
        rival.twice |= rival.once & parcel.told
        rival.once |= parcel.told
        return rival

    def left_standing(self, live: int, since_s: float) -> Rival | None:
        """The time that most PMUs last sent, if nothing at all has come after `since_s`."""
        rival = self.rivals[-1] if self.rivals else None
        if not (rival and rival.held and rival.advances and is_most(rival.thrice, live | rival.thrice)):
            return None
        return rival if rival.held[-1][0].arrived_s <= since_s else None

    def timeline_moved(self, by_pmus: int) -> None:
        for rival in self.rivals:
            self.dismiss(rival)
            rival.once &= ~by_pmus
            rival.twice &= ~by_pmus
            rival.thrice &= ~by_pmus
        self.rivals = [rival for rival in self.rivals if rival.once]

    def dismiss(self, rival: Rival) -> None:
        for parcel, reason in rival.held:
            self._dropped[reason] += parcel.pmus.bit_count()
        rival.held = []

    def _rival_near(self, parcel: Parcel) -> Rival:
        for rival in self.rivals:
            if abs(parcel.t_ns - rival.last_ns) <= _SAME_RIVAL_NS:
                self.rivals.remove(rival)
                break
        else:
            rival = Rival(parcel.t_ns, parcel.t_ns, parcel.arrived_s)
            if len(self.rivals) == _MAX_RIVALS:
                self.dismiss(self.rivals.pop(0))
        self.rivals.append(rival)
        return rival
