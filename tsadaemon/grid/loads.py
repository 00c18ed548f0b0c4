"""Loads that are not plain impedances, as devices: those of the files, ZIP loads and motors."""

from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.devices import Catalogue, Devices
from tsadaemon.grid.filed_loads import start_filed_loads
from tsadaemon.grid.models.induction_motor import single_cage_motor
from tsadaemon.grid.models.zip_load import zip_load

# Five shares: constant current and constant power of the static load's active part, the same two of its
# reactive part, and motors of the whole active load. The last may be left off.
LoadMix = tuple[float, ...]
CONSTANT_IMPEDANCE: LoadMix = (0.0, 0.0, 0.0, 0.0, 0.0)
_ZIP_SHARES = 4

# The motor of `--loads`, per unit on its own base, in the order of `single_cage_motor`'s values.
MOTOR = {"r": 0.02, "x": 3.2, "x_transient": 0.22, "t_open_s": 0.5, "h": 1.0, "constant_torque": 0.3}
_MOTOR_LOADING = 0.7  # of its rating, before the run


def parse_load_mix(text: str | None) -> LoadMix:
    """`Z:I:P` or `Z:I:P:MOTORS`, in any proportion; then `,Z:I:P` for reactive power apart."""
    try:
        active, *reactive = (np.array(part.split(":"), float) for part in (text or "1:0:0").split(","))
    except ValueError:
        active, reactive = np.zeros(0), []
    parts = [active, *reactive]
    if [len(part) for part in parts] not in ([3], [4], [3, 3], [4, 3]) or not all(
        (part >= 0).all() and 0 < part.sum() < np.inf for part in parts
    ):
        raise InputError(
            "loads are three shares, like 40:30:30, with a fourth for motors, "
            f"or 0:100:0,100:0:0 for P and Q; not {text!r}"
        )
    static = [part[1:3] / (part[:3].sum() or 1) for part in (active, parts[-1])]
    return tuple(np.r_[*static, active[3:].sum() / active.sum()].tolist())


def as_mixes(mixes: LoadMix | Floats) -> Floats:
    """One mix or many, with every share written out."""
    given = np.asarray(mixes, float)
    return np.concatenate(
        [given, np.zeros((*given.shape[:-1], len(CONSTANT_IMPEDANCE) - given.shape[-1]))], -1
    )


def start_loads(
    case: Case,
    voltage: Phasors,
    admittance: Phasors,
    mix: Floats,
    motor_errors: Floats | None = None,
    motor_shares: Floats | None = None,
) -> tuple[Devices | None, Phasors]:
    """The loads' devices in their steady state, if there are any, and the admittances that they leave.

    `voltage` and the loads' whole `admittance` are [scenario, bus], and `mix` is [scenario, share].
    `motor_errors` [scenario, value] are the logarithms of the motors' true values over those of `MOTOR`.
    `motor_shares` [scenario, bus] take the place of the mix's one share of motors.
    The mix is for the load that has no model in the files. Its devices come first, and then the files' own.
    """
    filed, plain = start_filed_loads(case, voltage, admittance.conj() * abs(voltage) ** 2)
    mix = as_mixes(mix)
    if motor_shares is None:
        motor_shares = np.broadcast_to(mix[:, _ZIP_SHARES:], voltage.shape)
    mixed = _start_mixed(case, voltage, plain, mix, motor_errors, motor_shares)
    devices = mixed.joined(filed) if mixed else filed
    if devices is None:
        return None, admittance
    # What a device does not draw stays in the matrix: for a motor, that is its reactive compensation.
    left = admittance.copy()
    drawn = devices.sources * (1 - devices.emfs / voltage[:, devices.buses])
    np.subtract.at(left.T, devices.buses, drawn.T)
    return devices, left


def _start_mixed(
    case: Case,
    voltage: Phasors,
    power: Phasors,
    mix: Floats,
    motor_errors: Floats | None,
    motor_shares: Floats,
) -> Devices | None:
    has_zip, has_motors = bool(mix[:, :_ZIP_SHARES].any()), bool(motor_shares.any())
    if not (has_zip or has_motors) or not case.plain_load.any():
        return None
    catalogue, is_motor = load_catalogue(case, has_zip, has_motors)
    inputs = catalogue.inputs_for(len(mix), motor_errors)
    shares = catalogue.first_inputs[~is_motor, None] + 2 + np.arange(_ZIP_SHARES)
    inputs[:, shares] = mix[:, None, :_ZIP_SHARES]

    at, whole = voltage[:, catalogue.buses], power[:, catalogue.buses]
    motors = motor_shares[:, catalogue.buses] * (whole.real > 0)  # a negative load is a generator
    ratings = np.where(is_motor, motors * whole.real / _MOTOR_LOADING, (1 - motors) * abs(whole))
    own_power = np.where(is_motor, _MOTOR_LOADING, np.exp(1j * np.angle(whole)))
    return catalogue.start(inputs, at, -(own_power / at).conj(), ratings)


@lru_cache(maxsize=16)
def load_catalogue(case: Case, has_zip: bool, has_motors: bool) -> tuple[Catalogue, Flags]:
    """The devices at every bus that has load with no model, and which of them are motors."""
    named, is_motor = [], []
    for number in case.bus_numbers[case.plain_load != 0].tolist():
        for motor in [False] * has_zip + [True] * has_motors:
            device = Device(number, case.nominal_hz)
            if motor:
                values = (device.input(value, 1 + k) for k, value in enumerate(MOTOR.values()))
                single_cage_motor(device, *values)
            else:
                zip_load(device, *(device.input() for _ in range(_ZIP_SHARES)))
            named.append((f"the load's models at bus {number}", device))
            is_motor.append(motor)
    return Catalogue(case, named, draws_power=True), np.array(is_motor)
