"""CMLD: WECC's composite load.

Behind a transformer and a feeder stand three kinds of three-phase motor (A, B and C), air conditioners (D),
electronic load and static load. A capacitor there makes up the reactive power that the bus starts with.
"""

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import Held, State, Value, at_start, maximum, minimum
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models import air_conditioner
from tsadaemon.grid.models.air_conditioner import air_conditioners, reactive_share
from tsadaemon.grid.models.feeder import Feeder
from tsadaemon.grid.models.frequency import load_frequency
from tsadaemon.grid.models.induction_motor import Cage, Motor
from tsadaemon.grid.models.logic import below, lasted, latch, ramp
from tsadaemon.grid.models.phasor import ONE, ZERO, Phasor, draw, drawn_at_start, voltage_of
from tsadaemon.grid.models.power_law import raised
from tsadaemon.grid.models.zip_load import LOWEST_HELD

_USUAL_LOADING = 0.8
_SENSING_S = 0.01  # keeps the loop through the feeder from being algebraic
_LEAST_PU = 0.3  # below it, electronic load that is still on is an impedance
_MOTOR = "mtyp lf ra ls lp lpp tpo tppo h etrq vtr1 ttr1 ftr1 vrc1 trc1 vtr2 ttr2 ftr2 vrc2 trc2"
_SHARES = ("fma", "fmb", "fmc", "fmd", "fel")


def equations(p: Parameters, load: Device) -> None:
    v, drawn = voltage_of(load), drawn_at_start(load)
    # A negative MVA base is a loading factor.
    mva_per_mw = p.mva if p.in_file["mva"] > 0 else 1.0 / (-p.mva or _USUAL_LOADING)
    base = at_start(v.dot(drawn) * mva_per_mw)
    feeder = Feeder(p, v, drawn / base)
    power = feeder.v_start.dot(feeder.current_start)
    named: Value = sum(getattr(p, name) for name in _SHARES)
    per_share = power / maximum(named, 1.0)

    sensed = State(feeder.v_start.size())  # what all but the three-phase motors follow
    df = load_frequency(load)
    admittance, source = _static(p, sensed, df) * (power - named * per_share), ZERO
    if p.fel:
        admittance += _electronic(p, sensed) * (p.fel * per_share)
    if p.fmd:
        admittance += air_conditioners(p, sensed, df) * (p.fmd * per_share)
    motors = []
    for letter in (letter for letter in "abc" if p.in_file[f"fm{letter}"]):
        own = _values_of_motor(p, letter)
        motor, loading = _three_phase_motor(own, load.nominal_hz, feeder.v_start)
        part = motor.admittance * (getattr(p, f"fm{letter}") * per_share / loading * _connected(own, sensed))
        admittance, source = admittance + part, source + part * motor.emf
        motors.append((motor, own))
    admittance += ((feeder.current_start + source) / feeder.v_start - admittance).at_start()

    far, current = feeder.solve(v, admittance, source)
    sensed.rate = (far.size() - sensed) / _SENSING_S
    for motor, own in motors:
        _run(motor, own, far)
    draw(load, current * base, (feeder.solve(ONE, admittance, ZERO)[1] * base).inverse())


def _values_of_motor(p: Parameters, letter: str) -> Parameters:
    names = {name: f"{name}_{letter}" for name in _MOTOR.split()}
    if p.in_file[names["mtyp"]] != 3:
        raise InputError(f"motor {letter.upper()} must be of type 3, a three-phase motor")
    in_file = {name: p.in_file[full] for name, full in names.items()}
    return Parameters(in_file, {name: getattr(p, full) for name, full in names.items()})


def _three_phase_motor(p: Parameters, nominal_hz: float, v_start: Phasor) -> tuple[Motor, Value]:
    """The motor, and its loading."""
    has_two_cages = p.tppo and 0 < p.in_file["lpp"] < p.in_file["lp"]
    cages = [Cage(p.ls - p.lp, p.tpo), *([Cage(p.lp - p.lpp, p.tppo)] if has_two_cages else [])]
    stator, loading = Phasor(p.ra, p.lpp if has_two_cages else p.lp), p.lf or _USUAL_LOADING
    return Motor(nominal_hz, stator, cages, v_start, loading), loading


def _run(motor: Motor, p: Parameters, v: Phasor) -> None:
    motor.run(v, p.h, lambda speed: raised(speed, p, "etrq"))


def _connected(p: Parameters, v: Value) -> Value:
    """The share of a motor that its two under-voltage relays leave on. Each may close again."""
    left: Value = 1.0
    for k in "12":
        trip_pu, trip_s, share, close_pu, close_s = (
            getattr(p, name + k) for name in ("vtr", "ttr", "ftr", "vrc", "trc")
        )
        left -= share * latch(lasted(below(v, trip_pu), trip_s), lasted(v - close_pu, close_s))
    return maximum(left, 0.0)


def _electronic(p: Parameters, v: Value) -> Phasor:
    """Constant power that drops off between VD1 and VD2. Of what dropped off, the share FRCEL returns."""
    supplied, least = ramp(v, p.vd2, minimum(p.vd1, at_start(v))), Held(1.0)
    least.next = minimum(least, supplied)
    on = minimum(supplied, least + p.frcel * (supplied - least))
    return Phasor(on, -on * reactive_share(p.pfel)) / maximum(v * v, _LEAST_PU**2)


def _static(p: Parameters, v: Value, df: Value) -> Phasor:
    """P = P0 (P1C v^P1E + P2C v^P2E + the rest) (1 + PFRQ df), with v = V / V0; and Q likewise."""
    v_start = at_start(v)
    held = maximum(v / v_start, LOWEST_HELD)

    def drawn(part: str) -> Value:
        terms = (getattr(p, f"{part}{k}c") * (raised(held, p, f"{part}{k}e") - 1.0) for k in "12")
        total: Value = (1.0 + sum(terms)) * (1.0 + getattr(p, f"{part}frq") * df)
        return total

    return Phasor(drawn("p"), -drawn("q") * reactive_share(p.pfs)) / (held * held * (v_start * v_start))


MODEL = Model(
    "CMLD",
    "load",
    "mva bss rfdr xfdr fb xxf tfixhs tfixls ltc tmin tmax step vmin vmax td tc rcmp comp_x "
    "fma fmb fmc fmd fel pfel vd1 vd2 pfs p1e p1c p2e p2c pfrq q1e q1c q2e q2c qfrq "
    + "".join(f"{name}_{letter} " for letter in "abc" for name in _MOTOR.split())
    + f"{air_conditioner.PARAMETERS} frcel",
    "",
    equations,
    in_mw="mva",
)
