"""What the event view draws, for the console and for a report alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.bundle_detector import evidence_in
from tsadaemon.assess.message import EventMessage, Forecast, time_ns
from tsadaemon.estimation.pre_fault import TooLittleData
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.grid.case import FIRST_INTERNAL_BUS
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.service.web.console.losses import losses_in
from tsadaemon.service.web.console.story import decisive, origin_of
from tsadaemon.service.web.console.traces import (
    MOST_CURVES,
    Json,
    listed,
    traces_of,
    usual_volts,
    voltage_columns,
)
from tsadaemon.service.web.worker import Pause

_MOST_INSTANTS = 1000
_LEAST_OBSERVED = 0.05


@dataclass(frozen=True)
class Record:
    """All that is kept of one event."""

    revisions: Sequence[EventMessage]
    recording: Recording
    forecasts: dict[int, Forecast]  # by revision

    @property
    def origin_ns(self) -> int:
        return time_ns(origin_of(self.revisions))


def grid_of(bundle: Bundle | None) -> Json | None:
    """What the network drawing is made from. The browser lays it out."""
    if not bundle:
        return None
    case, placement = bundle.case, bundle.placement
    pmus = dict(zip(placement.buses, placement.layout.pmus, strict=True))
    machines = set(case.machine_buses.tolist())
    return {
        "name": case.name,
        "bundle": bundle.label,
        "buses": [
            {
                "number": number if number < FIRST_INTERNAL_BUS else None,
                "name": case.bus_names.get(number),
                "kv": round(case.base_kv.item(k), 1),
                "pmu": pmus.get(number),
                "machine": k in machines,
            }
            for k, number in enumerate(case.bus_numbers.tolist())
        ],
        "branches": [
            {"ends": (one.start, one.end), "circuit": one.circuit, "is_line": one.is_line}
            for one in case.branches
        ],
    }


def event_view(record: Record, loaded: Bundle | None, pause: Pause = lambda: None) -> Json:
    """Times are seconds from the story's origin. A bundle for other PMUs than the record's is not used."""
    recording = record.recording
    bundle = loaded if loaded and loaded.placement.layout == recording.layout else None
    columns = voltage_columns(recording.layout)
    base = bundle.placement.base[columns] if bundle else usual_volts(recording, columns)
    traces = traces_of(recording, columns, base)
    depths = np.fmin.reduce(traces.values["voltage"], axis=0)
    if len(recording) > _MOST_INSTANTS:
        traces = traces.thinned(int(np.ptp(recording.t_ns)) // _MOST_INSTANTS)
    pause()
    view = {
        "on_grid": bundle is not None,
        "notice": _notice(record.revisions[-1].bundle, loaded, bundle is not None),
        "losses": losses_in(recording, record.origin_ns),
        "t_s": listed((traces.t_ns - record.origin_ns) / NS, 4),
        "traces": traces.curves(np.sort(np.argsort(depths)[:MOST_CURVES])),
        "lowest_pu": list(zip(traces.pmus, listed(depths, 3), strict=True)),
    }
    pause()
    return view | {"swing": _swing(record, bundle, pause) if bundle else None}


def _notice(assessed_with: str | None, loaded: Bundle | None, is_used: bool) -> str | None:
    if assessed_with == (loaded.label if loaded else None):
        return None
    then = f"This event was assessed with {f'bundle {assessed_with}' if assessed_with else 'no bundle'}"
    if loaded and is_used:
        return f"{then}. The network and the measured rotor angles are drawn from {loaded.label}, loaded now."
    now = f"{loaded.label}, which is loaded now, has other PMUs" if loaded else "None is loaded now"
    return f"{then}. {now}, so the network and the rotor angles are not drawn."


def _swing(record: Record, bundle: Bundle, pause: Pause) -> Json | None:
    """The prediction behind the decisive revision, and the rotor angles that the measurements imply."""
    inertia, swings = dynamics_of(bundle.case).inertia, {}
    made = sorted(k for k, one in record.forecasts.items() if one.angles_deg.shape[1] == len(inertia))
    deciding = decisive(record.revisions).revision
    revision = max((k for k in made if k <= deciding), default=min(made, default=None))
    if revision:
        swings["predicted"] = _about_centre_of_inertia(record.forecasts[revision], inertia)
    if played := _played_back(record, bundle):
        swings["measured"] = measured = _about_centre_of_inertia(played[0], inertia)
        measured.angles_deg[:, played[1] < _LEAST_OBSERVED] = np.nan  # no measurement supports these
    if not swings:
        return None
    pause()
    moves = [np.fmax.reduce(abs(one.angles_deg - one.angles_deg[0])) for one in swings.values()]
    widest_first = np.argsort(-np.nan_to_num(np.fmax.reduce(moves)))[:MOST_CURVES]
    return {"revision": revision, "machines": [bundle.case.machine_names[k] for k in widest_first]} | {
        name: {
            "t_s": listed((swing.t_ns - record.origin_ns) / NS, 4),
            "curves": listed(swing.angles_deg[:, widest_first].T, 1),
        }
        for name, swing in swings.items()
    }


def _about_centre_of_inertia(swing: Forecast, inertia: Floats) -> Forecast:
    rows = slice(None, None, len(swing.t_ns) // _MOST_INSTANTS + 1)
    angles_deg, weights = swing.angles_deg[rows], inertia * ~np.isnan(swing.angles_deg[0])
    return Forecast(
        swing.t_ns[rows], angles_deg - np.nan_to_num(angles_deg) @ weights[:, None] / weights.sum()
    )


def _played_back(record: Record, bundle: Bundle) -> tuple[Forecast, Floats] | None:
    """The measured rotor angles: each machine's model is driven by the whole recording (event playback).

    With them comes how well the PMUs observe each machine, from 0 to 1.
    """
    if not (record.revisions[-1].disturbances or record.revisions[-1].fault_time):
        return None
    try:
        evidence = evidence_in(bundle, record.recording)
    except TooLittleData:
        return None
    t_ns = evidence.before.quiet.origin_ns + (evidence.outlook.times_s * NS).astype(np.int64)
    past = t_ns <= record.recording.t_ns[-1]
    return Forecast(t_ns[past], np.degrees(evidence.outlook.angles_rad[past])), evidence.observed
