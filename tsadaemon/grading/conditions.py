"""The conditions that a bundle is graded under, and what it should reach in each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.frames.degrade import Degradation
from tsadaemon.grading.summary import Marks
from tsadaemon.grid.case import Case
from tsadaemon.grid.loads import parse_load_mix
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case, shipped_case, shipped_files
from tsadaemon.grid.scenarios import FIELD, Ranges, draw
from tsadaemon.grid.sequences import SEQUENCES, SURPRISES, Rework

_NEW_ENGLAND_SUBSTATIONS = (2, 4, 6, 8, 10, 14, 16, 17, 22, 25, 26, 29)
_WINDOW_S = 0.1


@dataclass(frozen=True)
class Condition:
    """Each function fits the condition to a bundle: to its ranges, its number of PMUs, its placement."""

    name: str
    description: str
    marks: Marks = field(default_factory=Marks)
    ranges: Callable[[Ranges], Ranges] = lambda ranges: ranges
    degradation: Callable[[int], Degradation] = lambda _: Degradation()
    reporting: Callable[[Placement], tuple[int, ...]] = lambda placement: placement.buses
    rework: Rework = SEQUENCES["line-fault"]
    # Bad data that strikes at a time of its own in each event, given the event's first and last switching.
    strike: Callable[[float, float, np.random.Generator], Degradation] | None = None
    true_grid: Callable[[Case], Case] = lambda case: case  # what is simulated, given the bundle's
    standing: bool = False  # the verdict that stands at the end is graded, and not the first


def some_of(pmus: int) -> int:
    """6 of 39, and the same share of any other number."""
    return max(round(pmus * 6 / 39), 1)


def _generators(placement: Placement) -> tuple[int, ...]:
    case = placement.case
    return tuple(sorted(set(case.bus_numbers[case.machine_buses].tolist()) & set(placement.buses)))


def _substations(placement: Placement) -> tuple[int, ...]:
    """12 in 39 of the PMUs, none at a machine and half of them next to one."""
    case, generators = placement.case, _generators(placement)
    if placement.buses == tuple(range(1, 40)) and generators == tuple(range(30, 40)):
        return _NEW_ENGLAND_SUBSTATIONS
    touching = case.ends[np.isin(case.ends, case.machine_buses).any(axis=1)]
    beside = set(case.bus_numbers[touching].ravel().tolist())
    others = [bus for bus in placement.buses if bus not in generators]
    near = _spread([bus for bus in others if bus in beside], some_of(len(placement.buses)))
    far = _spread([bus for bus in others if bus not in beside], 2 * some_of(len(placement.buses)) - len(near))
    return tuple(sorted(near + far))


def _spread(buses: list[int], count: int) -> list[int]:
    count = min(count, len(buses))
    return [buses[k * len(buses) // count] for k in range(count)]


def _load(level: float) -> Callable[[Ranges], Ranges]:
    """As far beyond a bundle's load levels as `level` is beyond the field distribution's."""
    side = level > 1
    return lambda ranges: replace(
        ranges, load_level=(ranges.load_level[side] * level / FIELD.load_level[side],) * 2
    )


def _marks(accuracy: float, ensemble: float | None = None, undecided: float = 10) -> Marks:
    return Marks(accuracy, ensemble, 0, false_alarms=1, undecided=undecided, spurious=0, clear_ms_p95=10)


STANDARD = (
    Condition(
        "clean",
        "every PMU reports, with its ordinary errors and noise",
        Marks(
            accuracy=99.65,
            ensemble=99,
            missed=0,
            false_alarms=0.2,
            undecided=3,
            spurious=0,
            clear_ms_p95=4,
            line=99,
            machines=90,
            slip_ms_p50=30,
        ),
    ),
    Condition(
        "missing-pmus",
        "6 in 39 of the PMUs are silent",
        _marks(99, 98),
        degradation=lambda pmus: Degradation(missing_pmus=some_of(pmus)),
    ),
    Condition(
        "packet-loss",
        "10% of frames are lost",
        _marks(99, 98),
        degradation=lambda _: Degradation(packet_loss=0.1),
    ),
    Condition(
        "time-offset",
        "6 in 39 of the PMUs report values 100 ms old under current stamps",
        _marks(99, 98),
        degradation=lambda pmus: Degradation(late_pmus=some_of(pmus)),
    ),
    Condition(
        "clock-error",
        "6 in 39 of the PMUs have clocks off by up to 1 ms",
        _marks(99, 98),
        degradation=lambda pmus: Degradation(off_clock_pmus=some_of(pmus)),
    ),
    Condition(
        "all-at-once",
        "missing PMUs, packet loss, time offset and clock error together",
        _marks(98.5),
        degradation=lambda pmus: Degradation(
            missing_pmus=some_of(pmus), packet_loss=0.1, late_pmus=some_of(pmus), off_clock_pmus=some_of(pmus)
        ),
    ),
    Condition(
        "30-fps", "half the frame rate", _marks(98.5), degradation=lambda _: Degradation(rate_divisor=2)
    ),
    Condition("generators-only", "only the PMUs at machines report", _marks(98), reporting=_generators),
    Condition(
        "wrong-model",
        "the machines' true parameters differ from the files' (σ = 5%)",
        _marks(98),
        ranges=lambda ranges: replace(ranges, parameter_error=0.05),
    ),
    Condition(
        "substations-only",
        "12 in 39 of the PMUs report: none at a machine, half of them next to one",
        _marks(97, undecided=20),
        reporting=_substations,
    ),
)

# Beyond what the networks were trained on, doubt is allowed and a wrong `stable` is not.
_SAFE = Marks(missed=0)
LIMITS = (
    Condition(
        "everyday",
        "shallow faults of 60 to 120 ms, through 0.01 to 0.2 pu",
        Marks(missed=0, needless_alarms=1),
        lambda ranges: replace(ranges, duration_s=(0.06, 0.12), bolted_share=0, x_fault=(0.01, 0.2)),
    ),
    Condition(
        "two-lines-out",
        "two lines are already out",
        _SAFE,
        lambda ranges: replace(ranges, outage_share=1, lines_out=2),
    ),
    Condition(
        "three-lines-out",
        "three lines are already out",
        _SAFE,
        lambda ranges: replace(ranges, outage_share=1, lines_out=3),
    ),
    Condition("machine-offline", "one machine is offline", _SAFE, lambda r: replace(r, offline_share=1)),
    Condition("light-load", "load at 70%, where the bundle knows 80 to 120%", _SAFE, _load(0.7)),
    Condition("heavy-load", "load at 130%, where the bundle knows 80 to 120%", _SAFE, _load(1.3)),
    Condition(
        "very-wrong-model",
        "the machines' true parameters differ from the files' (σ = 10%)",
        _SAFE,
        lambda ranges: replace(ranges, parameter_error=0.1),
    ),
    Condition("long-fault", "faults of 500 ms", _SAFE, lambda r: replace(r, duration_s=(0.5, 0.5))),
    Condition(
        "m-class", "every PMU filters as M class", _SAFE, degradation=lambda _: Degradation(m_class=True)
    ),
    Condition(
        "frozen-pmus",
        "6 in 39 of the PMUs repeat their values from before the fault",
        _SAFE,
        degradation=lambda pmus: Degradation(frozen_pmus=some_of(pmus), onset_s=0.3),
    ),
    Condition(
        "zip-loads",
        "loads are a random blend of constant impedance, current and power",
        _SAFE,
        lambda ranges: replace(ranges, load_mixes=tuple(map(parse_load_mix, ("1:0:0", "0:1:0", "0:0:1")))),
    ),
    Condition("ends-apart", "the far end opens two cycles later", _SAFE, rework=SEQUENCES["ends-apart"]),
    Condition("bus-fault", "the fault is at a bus, and no line trips", _SAFE, rework=SEQUENCES["bus-fault"]),
)


def _surprise(name: str, description: str, right: float) -> Condition:
    ranges, rework = SURPRISES[name]
    marks = Marks(right=right, missed=0, false_alarms=2, named=99)
    return Condition(name, description, marks, ranges, rework=rework, standing=True)


@cache
def _with_inverters(case: Case) -> Case:
    shipped, (raw, dyr) = shipped_case(), shipped_files()
    if case.branches != shipped.branches or case.machine_names != shipped.machine_names:
        raise InputError("it is a variant of the New England 39-bus grid")
    return read_case(raw, dyr.with_stem("ieee39_inverters"))


UNEXPECTED = (
    _surprise("two-lines", "the faulted line and a neighbour open together", 98),
    _surprise("late-trip", "a neighbouring line opens 150 to 400 ms after the clearing", 98),
    _surprise("unit-trip", "a nearby machine trips within 50 ms of the clearing", 95),
    _surprise("load-loss", "30 to 90% of two to five nearby loads drop off during the fault", 92),
    _surprise("motors", "20 to 60% of each load is an induction motor", 80),
    Condition(
        "inverters",
        "the plants at 34, 36 and 37 are inverters, whatever the bundle's files say",
        true_grid=_with_inverters,
        standing=True,
    ),
    _surprise("controls-off", "nearby machines have no stabiliser, and mostly a fixed field voltage too", 90),
    _surprise("far-dispatch", "each machine's share of the load is up to 40% off the case's", 98),
    _surprise("no-fault", "a line opens with no fault, in a heavily loaded grid", 95),
)
# The same events, to see how well they are named from few PMUs.
UNEXPECTED_SPARSE = tuple(
    replace(
        condition,
        name=f"{condition.name}-generators-only",
        description=f"{condition.description}; only the PMUs at machines report",
        marks=Marks(missed=0, named=90),
        reporting=_generators,
    )
    for condition in UNEXPECTED
    if condition.name in ("two-lines", "late-trip", "unit-trip", "load-loss", "no-fault")
)


def _in_window(first_s: float, last_s: float, rng: np.random.Generator) -> float:
    """From just before the fault to the verdict, and half the time in the frames after the clearing."""
    return rng.uniform(last_s if rng.random() < 0.5 else first_s - _WINDOW_S, last_s + _WINDOW_S)


def _glitch(first_s: float, last_s: float, rng: np.random.Generator, one_channel: bool) -> Degradation:
    flipped, halved, held = rng.permutation([1, 0, 0]).tolist()
    return Degradation(
        flipped_pmus=flipped,
        halved_pmus=halved,
        held_pmus=held,
        one_channel=one_channel,
        glitch_s=int(rng.integers(1, 7)) / 60,
        onset_s=_in_window(first_s, last_s, rng),
    )


def _clock_step(first_s: float, last_s: float, rng: np.random.Generator) -> Degradation:
    step_s = rng.choice([-1, 1]) * np.exp(rng.uniform(np.log(5e-5), np.log(8e-3)))  # 1° to 170° at 60 Hz
    return Degradation(stepped_clocks=1, clock_step_s=step_s, onset_s=_in_window(first_s, last_s, rng))


def _gap(first_s: float, last_s: float, rng: np.random.Generator) -> Degradation:
    before_s, after_s = rng.uniform(0.02, _WINDOW_S, 2)
    return Degradation(gap_s=before_s + after_s, onset_s=last_s - before_s)


_BAD_DATA_MARKS = Marks(missed=0, false_alarms=0.1, undecided=5)
BAD_DATA = (
    Condition(
        "bad-channel",
        "one channel is flipped, halved or held for 1 to 6 frames",
        _BAD_DATA_MARKS,
        strike=partial(_glitch, one_channel=True),
        standing=True,
    ),
    Condition(
        "bad-pmu",
        "one whole PMU is flipped, halved or held for 1 to 6 frames",
        _BAD_DATA_MARKS,
        strike=partial(_glitch, one_channel=False),
        standing=True,
    ),
    Condition(
        "clock-step",
        "one PMU's clock steps for good, by 0.05 to 8 ms",
        _BAD_DATA_MARKS,
        strike=_clock_step,
        standing=True,
    ),
    Condition(
        "gap",
        "every PMU is silent for 40 to 200 ms, over the clearing",
        Marks(missed=0, false_alarms=0.1),
        strike=_gap,
        standing=True,
    ),
)

_GROUPS = {
    "standard": STANDARD,
    "limits": LIMITS,
    "unexpected": (*UNEXPECTED, *UNEXPECTED_SPARSE),
    "bad-data": BAD_DATA,
}
_GROUPS["all"] = tuple(condition for group in _GROUPS.values() for condition in group)
CONDITIONS = {condition.name: condition for condition in _GROUPS["all"]}


def conditions_named(
    names: Sequence[str], placement: Placement, ranges: Ranges | None = None
) -> list[Condition]:
    """Conditions, or groups of them. A group leaves out those that cannot arise with these PMUs or ranges."""
    chosen: list[Condition] = []
    for name in (part.strip().lower() for listed in names for part in listed.split(",")):
        if name in _GROUPS:
            chosen += [one for one in _GROUPS[name] if not _obstacle(one, placement, ranges)]
        elif name not in CONDITIONS:
            known = ", ".join(_GROUPS | CONDITIONS)
            raise InputError(f"no condition is called {name!r}: choose from {known}")
        elif obstacle := _obstacle(CONDITIONS[name], placement, ranges):
            raise InputError(f"{name} cannot be tried: {obstacle}")
        else:
            chosen.append(CONDITIONS[name])
    return list(dict.fromkeys(chosen))


def _obstacle(condition: Condition, placement: Placement, ranges: Ranges | None) -> str | None:
    if not condition.reporting(placement):
        return "it would leave none of this bundle's PMUs reporting"
    try:
        condition.true_grid(placement.case)
        if ranges and (condition.standing or condition.ranges(ranges) != ranges):
            drawn = draw(placement.case, 32, 0, condition.ranges(ranges))
            condition.rework(placement.case, drawn, np.random.default_rng(0))
    except InputError as error:
        return str(error)
    return None
