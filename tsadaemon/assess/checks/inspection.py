"""The checks that are cheap enough to run every second.

A doubt is for what the assessor cannot survive. It repairs single bad PMUs or sets them aside, and judges for
each event whether it sees enough, so those are only findings.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.checks.equations import NO_CURRENT_PU, BranchFit, Equations, equations_of
from tsadaemon.assess.checks.snapshot import column_medians, median_of, snapshot
from tsadaemon.assess.health import Finding
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stream.health import rate_fps

NORMAL_VOLTAGE_PU = (0.75, 1.3)
CLOCK_OFFSET_DEG = 2.0  # 93 µs at 60 Hz, and well past the error of instrument transformers

_STRETCH_NS = 300_000_000
_LEAST_RATE_FPS = 18  # under this, a window of 100 ms may hold a single frame
_FEWEST_TESTS = 3
_NORMAL_DROP_RATIO = (0.75, 1.33)
_NOMINAL_HZ_OF_RATE = {25: 50, 50: 50, 100: 50, 30: 60, 60: 60, 120: 60}
_RUN_CHECK = "run `tsadaemon check`"


@dataclass
class Inspection:
    findings: list[Finding] = field(default_factory=list)
    refusal: str | None = None  # why the bundle cannot be used on this data at all
    x: Phasors | None = None  # the per-unit snapshot, unless it is not worth reading

    @property
    def doubts(self) -> list[str]:
        return [finding.text for finding in self.findings if finding.doubt]


def listed(names: Sequence[str], most: int = 6) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def inspect(recent: Recording, bundle: Bundle | None) -> Inspection:
    """`recent` is the last second or so, in the bundle's layout, with at least two rows."""
    result = Inspection(list(_rate(recent, bundle)))
    if bundle is None:
        return result
    stretch = recent[int(np.searchsorted(recent.t_ns, recent.t_ns[-1] - _STRETCH_NS)) :]
    result.findings += _frequency(stretch, bundle)
    result.refusal = next(
        (found.text for found in result.findings if found.kind == "nominal_frequency"), None
    )
    equations = equations_of(bundle.placement)
    base = bundle.placement.base
    v_pu = column_medians(abs(stretch.phasors[:, equations.voltages])) / base[equations.voltages]
    off_scale = (v_pu < NORMAL_VOLTAGE_PU[0]) | (v_pu > NORMAL_VOLTAGE_PU[1])
    if off_scale.any():
        result.findings.append(_scale(v_pu, off_scale, recent.layout.pmus))
        if result.findings[-1].doubt:
            return result
    x = snapshot(stretch) / base
    x[off_scale[recent.layout.pmu_of]] = np.nan
    flows = list(_flows(x, equations))
    result.findings += flows
    result.x = None if any(finding.doubt for finding in flows) else x
    return result


def _rate(recent: Recording, bundle: Bundle | None) -> Iterable[Finding]:
    steps_ns = np.diff(recent.t_ns)
    # Over the whole span, so that stamps that are bunched, or cut to whole seconds, count for what they are.
    # One gap is forgiven: it is an outage, and says nothing about the data since.
    if len(steps_ns) > 4:
        steps_ns = np.delete(steps_ns, steps_ns.argmax())
    per_second = NS / float(steps_ns.mean())
    stamped = rate_fps(recent.t_ns) or per_second
    if per_second < _LEAST_RATE_FPS:
        text = (
            f"Only {per_second:.3g} instants a second arrive, too few to see a fault; 25 or more are needed."
        )
        yield Finding("rate", text, doubt=True)
    elif stamped > 245 or (stamped > 3.5 * per_second):
        yield Finding(
            "stamps", "The time stamps are bunched, so they are not when the data was measured.", doubt=True
        )
    elif bundle is not None and stamped < 0.9 * bundle.rate_fps:
        text = f"Frames come at {stamped:.0f} fps, below the bundle's {bundle.rate_fps:g}: verdicts are less sure."
        yield Finding("rate", text)


def _frequency(stretch: Recording, bundle: Bundle) -> Iterable[Finding]:
    nominal_hz = bundle.case.nominal_hz
    hz = median_of(stretch.freq[:4])
    if 45 <= hz <= 65:
        seen_hz, evidence = (50 if hz < 55 else 60), f"the PMUs measure {hz:.2f} Hz"
    else:
        if not np.isnan(hz):
            yield Finding(
                "frequency_unit",
                f"Frequency reads {hz:.4g}, which looks like a deviation: set `frequency_unit`.",
            )
        rate = round(rate_fps(stretch.t_ns) or 0)
        seen_hz, evidence = _NOMINAL_HZ_OF_RATE.get(rate, 0), f"frames come at {rate} fps"
    if seen_hz and seen_hz != nominal_hz:
        text = f"The data is from a {seen_hz} Hz grid ({evidence}), but the bundle is for {nominal_hz:g} Hz."
        yield Finding("nominal_frequency", text, doubt=True)


def _scale(v_pu: Floats, off_scale: Flags, pmus: Sequence[str]) -> Finding:
    names = tuple(pmus[index] for index in np.flatnonzero(off_scale))
    text = f"The voltage reads about {median_of(v_pu[off_scale]):.3g} pu at {listed(names)}: {_RUN_CHECK}."
    return Finding("scale", text, names, doubt=2 * len(names) > np.count_nonzero(~np.isnan(v_pu)))


def _flows(x: Phasors, equations: Equations) -> Iterable[Finding]:
    pmus = equations.placement.layout.pmus
    fit = equations.branch_fit(x)
    tests = (fit.misfit, equations.bus_misfit(x), equations.machine_misfit(x))
    drop_ratio = median_of(fit.drop_ratio)
    if any((misfit > 1).any() for misfit in tests):
        names = tuple(pmus[index] for index in equations.misfit_pmus(x))
        text = f"The flows at {listed(names)} do not fit the bundle's grid: {_RUN_CHECK}."
        yield Finding("flows", text, names, doubt=any(_mostly(misfit > 1, misfit) for misfit in tests))
    currents = abs(x[equations.currents])
    if _mostly(currents < 2 * NO_CURRENT_PU, currents):
        yield Finding("scale", f"Most currents read next to nothing, as if in kA: {_RUN_CHECK}.", doubt=True)
    elif np.isnan(currents).all() and not np.isnan(x).all():
        yield Finding(
            "no_currents",
            f"Only voltages arrive, and none of the bundle's currents: {_RUN_CHECK}.",
            doubt=True,
        )
    elif _mostly(
        (fit.drop_ratio < _NORMAL_DROP_RATIO[0]) | (fit.drop_ratio > _NORMAL_DROP_RATIO[1]), fit.drop_ratio
    ):
        text = f"Voltage drops along branches are {drop_ratio:.2f} times what the bundle's impedances give."
        yield Finding("model", text, doubt=True)
    yield from _clocks(fit, equations)


def _mostly(failed: Flags, tested: Floats) -> bool:
    count = np.count_nonzero(~np.isnan(tested))
    return bool(count >= _FEWEST_TESTS and 2 * np.count_nonzero(failed) > count)


def _clocks(fit: BranchFit, equations: Equations) -> Iterable[Finding]:
    if not (abs(np.angle(fit.turn[fit.misfit <= 1], deg=True)) > CLOCK_OFFSET_DEG).any():
        return
    offsets_deg, pmus = equations.clock_offsets_deg(fit), equations.placement.layout.pmus
    off = np.flatnonzero(abs(offsets_deg) > CLOCK_OFFSET_DEG)
    if len(off):
        us_per_deg = 1e6 / 360 / equations.placement.case.nominal_hz
        each = [f"{pmus[k]} by {offsets_deg[k]:+.1f}° ({offsets_deg[k] * us_per_deg:+.0f} µs)" for k in off]
        yield Finding(
            "clock_offset",
            f"Angles are off, as from a wrong clock: {listed(each)}.",
            tuple(pmus[k] for k in off),
        )
