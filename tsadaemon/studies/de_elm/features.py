"""Twenty-three summaries of the machines before the fault, as it starts, and as it is cleared."""

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.studies.common.signals import Signals, at_instants


def describe(signals: Signals, margin: int = 0) -> Floats:
    """[event, 1, feature]. `margin` instants on each side of a switching are passed over, as blurred.

    Mechanical power is taken to stay at the output before the fault. A silent machine counts as average.
    """
    dynamics = dynamics_of(signals.case)
    inertia = 2 * dynamics.values_of("h") * dynamics.ratings
    first, cleared = signals.fault_span
    instants = np.column_stack([first - 1 - margin, first + margin, cleared - 1 - margin])

    def picked(values: Floats) -> Floats:
        """[when, event, machine]."""
        values = at_instants(values, instants).swapaxes(0, 1)
        return np.where(np.isnan(values), np.nanmean(values, -1, keepdims=True), values)

    def from_centre(values: Floats) -> Floats:
        return np.asarray(values - (values @ inertia / inertia.sum())[..., None])

    def of(values: Floats, choice: Floats) -> Floats:
        """The value of the machine whose `choice` is largest."""
        return np.take_along_axis(values, choice.argmax(-1)[:, None], -1)[:, 0]

    mechanical, *electrical = picked(signals.machine_power.real)
    surplus_on, surplus_off = mechanical - np.array(electrical)
    acceleration_on, acceleration_off = from_centre(surplus_on / inertia), from_centre(surplus_off / inertia)
    _, angle_on, angle_off = from_centre(picked(signals.rotor_angle))
    speed = picked(signals.speed)[2]
    slip = from_centre(speed)
    energy = inertia * slip**2 / 2
    features = [
        mechanical.mean(-1),
        # As the fault starts.
        acceleration_on.max(-1),
        acceleration_on.min(-1),
        acceleration_on.std(-1),
        surplus_on.mean(-1),
        surplus_on.max(-1),
        of(angle_on, acceleration_on),
        # As it is cleared.
        abs(surplus_off).sum(-1),
        surplus_off.mean(-1),
        acceleration_off.max(-1),
        np.ptp(acceleration_off, axis=-1),
        angle_off.max(-1),
        np.ptp(angle_off, axis=-1),
        (angle_off - angle_on).max(-1),
        of(angle_off, energy),
        slip.max(-1),
        np.ptp(slip, axis=-1),
        of(slip, abs(angle_off)),
        speed @ inertia / inertia.sum(),
        energy.max(-1),
        energy.mean(-1),
        of(energy, angle_off),
        (surplus_off * (angle_off - angle_on)).sum(-1),  # the work done on the rotors
    ]
    return np.stack(features, -1, dtype=np.float32)[:, None]
