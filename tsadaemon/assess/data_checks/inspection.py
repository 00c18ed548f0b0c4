"""The checks that are cheap enough to run every second.

A finding with `doubt` makes every verdict `uncertain`, so only what spoils most of the data has it. The
assessor itself repairs or leaves out a few bad PMUs, and checks each event's observability.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.data_checks.flow_tests import BranchFit, FlowTests, flow_tests_of
from tsadaemon.assess.health import Finding
from tsadaemon.estimation.quiet_phasors import quiet_phasors
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.grid.placement import Placement
from tsadaemon.stream.health import rate_fps
from tsadaemon.words import listed

NORMAL_VOLTAGE_PU = (0.75, 1.3)
CLOCK_OFFSET_DEG = 2.0  # 93 µs at 60 Hz, and well past the error of instrument transformers
LEAST_LIVE_VOLTAGE = 0.2  # in any unit that a source may use: volts, kV or per unit
SEE_CHECK = " (see `tsadaemon check`)"

_UNSETTLED_NS = 50_000_000  # the last rows may hold a fault that is not detected yet
_LEAST_RATE_FPS = 18  # under this, a window of 100 ms may hold a single frame
_FEWEST_TESTS = 3
_NORMAL_DROP_RATIO = (0.75, 1.33)
_TINY_CURRENT_PU = 0.02
_NOMINAL_HZ_OF_RATE = {25: 50, 50: 50, 100: 50, 30: 60, 60: 60, 120: 60}


@dataclass
class Inspection:
    findings: list[Finding] = field(default_factory=list)
    x: Phasors | None = None  # the steady per-unit phasors, unless most of them are wrong

    @property
    def doubts(self) -> list[str]:
        return [finding.text for finding in self.findings if finding.doubt]

    @property
    def refusal(self) -> str | None:
        """Why the bundle cannot be used on this data at all."""
        return next((found.text for found in self.findings if found.kind == "nominal_frequency"), None)


def median_of(values: Floats) -> float:
    """NaN if there is nothing but NaN."""
    known = np.sort(values[~np.isnan(values)])
    return float(known[len(known) // 2]) if len(known) else np.nan


def steady_phasors(recent: Recording, placement: Placement) -> Phasors:
    end_ns = max(int(recent.t_ns[0]), int(recent.t_ns[-1]) - _UNSETTLED_NS)
    return quiet_phasors(recent, placement, end_ns).phasors


def inspect(recent: Recording, bundle: Bundle | None) -> Inspection:
    """`recent` is the last second or so, in the bundle's layout, with at least two rows."""
    result = Inspection(list(_rate(recent, bundle)))
    if bundle is None:
        volts = abs(recent.phasors[:, recent.layout.is_voltage])
        if not (volts > 0).any():
            text = "No voltage arrives, and faults are found by the voltage."
            result.findings.append(Finding("missing_channels", text, doubt=True))
        elif not (volts >= LEAST_LIVE_VOLTAGE).any():
            text = f"No usable voltage arrives: the highest is {np.nanmax(volts):.2g} V."
            result.findings.append(Finding("dead", text, doubt=True))
        return result
    result.findings += _frequency(recent, bundle)
    tests, x = flow_tests_of(bundle.placement), steady_phasors(recent, bundle.placement)
    v_pu = abs(x[tests.voltages])
    off_scale = (v_pu < NORMAL_VOLTAGE_PU[0]) | (v_pu > NORMAL_VOLTAGE_PU[1])
    if off_scale.any():
        result.findings.append(_scale(v_pu, off_scale, recent.layout.pmus))
        if result.findings[-1].doubt:
            return result
        x[off_scale[recent.layout.pmu_of]] = np.nan
    flows = list(_flows(x, tests))
    result.findings += flows
    result.x = None if any(finding.doubt for finding in flows) else x
    return result


def _rate(recent: Recording, bundle: Bundle | None) -> Iterable[Finding]:
    # The mean step, so that stamps that are bunched, or cut to whole seconds, show their true low rate.
    # The longest step is left out: one outage says nothing about the data since.
    steps_ns = np.sort(np.diff(recent.t_ns))
    per_second = NS / float(steps_ns[: -1 if len(steps_ns) > 4 else None].mean())
    stamped = rate_fps(recent.t_ns) or per_second
    if per_second < _LEAST_RATE_FPS:
        text = f"Only {per_second:.3g} instants a second arrive, where a verdict needs 25."
        yield Finding("rate", text, doubt=True)
    elif stamped > 245 or stamped > 3.5 * per_second:
        yield Finding("stamps", "The time stamps are bunched together, and cannot be right.", doubt=True)
    elif bundle is not None and stamped < 0.9 * bundle.rate_fps:
        yield Finding("rate", f"Frames come at {stamped:.0f} fps, below the bundle's {bundle.rate_fps:g}.")


def _frequency(recent: Recording, bundle: Bundle) -> Iterable[Finding]:
    nominal_hz, hz = bundle.case.nominal_hz, median_of(recent.freq[::8])
    if 45 <= hz <= 65:
        seen_hz, evidence = (50 if hz < 55 else 60), f"the PMUs measure {hz:.2f} Hz"
    else:
        if not np.isnan(hz):
            yield Finding(
                "frequency_unit", f"Frequency reads {hz:.4g}: if a deviation, set `frequency_unit`."
            )
        rate = round(rate_fps(recent.t_ns) or 0)
        seen_hz, evidence = _NOMINAL_HZ_OF_RATE.get(rate, 0), f"frames come at {rate} fps"
    if seen_hz and seen_hz != nominal_hz:
        text = f"The data is from a {seen_hz} Hz grid ({evidence}), but the bundle is for {nominal_hz:g} Hz."
        yield Finding("nominal_frequency", text, doubt=True)


def _scale(v_pu: Floats, off_scale: Flags, pmus: Sequence[str]) -> Finding:
    names = tuple(pmus[index] for index in np.flatnonzero(off_scale).tolist())
    text = f"The voltage reads about {median_of(v_pu[off_scale]):.3g} pu at {listed(names)}{SEE_CHECK}."
    return Finding("scale", text, names, doubt=_mostly(off_scale, v_pu, fewest=1))


def _flows(x: Phasors, tests: FlowTests) -> Iterable[Finding]:
    pmus, currents = tests.placement.layout.pmus, abs(x[tests.currents])
    if _mostly(currents < _TINY_CURRENT_PU, currents):
        yield Finding("scale", f"Most currents read next to nothing, as if in kA{SEE_CHECK}.", doubt=True)
        return
    if np.isnan(currents).all() != np.isnan(x[tests.voltages]).all():
        lacking = "currents" if np.isnan(currents).all() else "voltages"
        yield Finding("missing_channels", f"None of the bundle's {lacking} arrive{SEE_CHECK}.", doubt=True)
        return
    fit = tests.branch_fit(x)
    residuals = (fit.residual, tests.bus_residual(x), tests.machine_residual(x))
    if any((residual > 1).any() for residual in residuals):
        names = tuple(pmus[index] for index in tests.failing_pmus(x))
        text = f"The flows at {listed(names)} do not fit the bundle's grid{SEE_CHECK}."
        yield Finding(
            "flows", text, names, doubt=any(_mostly(residual > 1, residual) for residual in residuals)
        )
    ratio = fit.drop_ratio
    if _mostly((ratio < _NORMAL_DROP_RATIO[0]) | (ratio > _NORMAL_DROP_RATIO[1]), ratio):
        text = f"Voltage drops are {median_of(ratio):.2f} times what the bundle's impedances give."
        yield Finding("model", text, doubt=True)
    yield from _clocks(fit, tests)


def _mostly(failed: Flags, tested: Floats, fewest: int = _FEWEST_TESTS) -> bool:
    """Whether over half of the tests failed. NaN in `tested` marks one that could not be made."""
    count = np.count_nonzero(~np.isnan(tested))
    return bool(count >= fewest and 2 * np.count_nonzero(failed) > count)


def _clocks(fit: BranchFit, tests: FlowTests) -> Iterable[Finding]:
    if not (abs(np.angle(fit.clock_offset[fit.residual <= 1], deg=True)) > CLOCK_OFFSET_DEG).any():
        return
    offsets_deg = tests.clock_offsets_deg(fit)
    off = np.flatnonzero(abs(offsets_deg) > CLOCK_OFFSET_DEG)
    if len(off):
        yield clock_finding({int(pmu): float(offsets_deg[pmu]) for pmu in off}, tests.placement)


def clock_finding(offsets_deg: dict[int, float], placement: Placement) -> Finding:
    us_per_deg, pmus = 1e6 / 360 / placement.case.nominal_hz, placement.layout.pmus
    each = [f"{pmus[pmu]} by {deg:+.1f}° ({deg * us_per_deg:+.0f} µs)" for pmu, deg in offsets_deg.items()]
    text = f"Angles are off, as from a wrong clock: {listed(each)}."
    return Finding("clock_offset", text, tuple(pmus[pmu] for pmu in offsets_deg))
