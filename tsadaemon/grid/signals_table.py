"""One run's bus voltages and plant outputs, unfiltered, as a study would plot them."""

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.errors import InputError
from tsadaemon.grid.case import FIRST_INTERNAL_BUS, Case
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import MACHINE_CURRENT, VOLTAGE
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.simulator import simulate

ROWS_PER_S = 200
# A finite step h raises a swing's frequency ω slightly: by 0.31 (ωh)² here, and by 5/12 (ωh)² in PSS/E's
# Adams-Bashforth method. This step has the error of PSS/E's usual 5 ms, so the two can be overlaid.
_STEP_S = 1 / 170
_INSTANT_S = 1e-6  # a filter this narrow is none
_MOST_VALUES = 2e8


def signals_of(case: Case, scenario: Scenarios, until_s: float) -> dict[str, Floats]:
    """Columns by their headings. Powers are per unit on the system base."""
    buses, plants = len(case.bus_numbers), len(case.machines)
    if until_s * ROWS_PER_S * (2 * buses + 5 * plants) > _MOST_VALUES:
        raise InputError(f"the signals of {until_s:g} s of {case.name} are too many: choose a shorter run")
    channels = np.zeros((buses + plants, 4), np.int64)
    channels[:, 0] = np.repeat([VOLTAGE, MACHINE_CURRENT], [buses, plants])
    channels[:, 1] = np.r_[np.arange(buses), case.machine_buses]
    channels[buses:, 2] = np.arange(plants)
    step_s = min(dynamics_of(case).step_s, _STEP_S)
    how = {"rate_fps": ROWS_PER_S, "filter_s": _INSTANT_S, "step_s": step_s, "horizon_s": 0.0}
    run = simulate(case, scenario, channels, until_s, detailed=True, **how)  # type: ignore[arg-type]

    voltage, current = np.split(run.phasors[0].astype(complex), [buses], axis=1)
    power = voltage[:, case.machine_buses] * current.conj()
    columns = {"time": run.frames_s[0]}
    for bus in np.flatnonzero(case.bus_numbers < FIRST_INTERNAL_BUS):
        name = f"BUS{case.bus_numbers[bus]}"
        columns[f"{name}.v"] = abs(voltage[:, bus])
        columns[f"{name}.deg"] = np.degrees(np.unwrap(np.angle(voltage[:, bus])))
    shared = [case.filed_buses.count(number) > 1 for number in case.filed_buses]
    for m, machine in enumerate(case.machines):
        name = f"GEN{case.filed_buses[m]}" + f"_{machine.id}" * shared[m]
        columns[f"{name}.p"], columns[f"{name}.q"] = power[:, m].real, power[:, m].imag
        if machine.has_rotor:
            speed, field_voltage = run.details[0, :, m].T.astype(float)
            columns[f"{name}.angle"], columns[f"{name}.speed"] = run.angles_deg[0, :, m], 1 + speed
            columns[f"{name}.efd"] = field_voltage
    return columns
