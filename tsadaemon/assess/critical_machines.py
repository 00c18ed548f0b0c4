"""What the networks see of a large grid: its critical machines, whichever they are, and its lowest voltages.

A channel for every element would make the networks grow with the grid, and leave each machine only the few
examples in which it swung. So, as in the extended equal-area criterion, machines are ranked by how far they
are heading from the rest,

    |angle| + 0.2 s · |speed|,    both against the centre of inertia,

and the first few are described, on their own base. What is learnt from one machine then serves for all.
"""

import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.assess.features import MACHINE_QUANTITIES, Channel, Features
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.scenarios import own_point

_HEADING_S = 0.2
_LOW_BUSES = 4
_ANGLE, _SPEED, _POWER = map(MACHINE_QUANTITIES.index, ("rotor angle", "speed", "active power"))
_IS_POWER = np.array(["power" in quantity for quantity in MACHINE_QUANTITIES])
_TERMINAL = ("terminal voltage", "terminal angle")
_FILED = ("inertia", "rating", "filed output", "transient reactance", "field time constant")


class CriticalMachines:
    def __init__(self, features: Features, count: int) -> None:
        self._features, case = features, features.case
        dynamics, stored = dynamics_of(case), abs(own_point(case).voltage[0])
        self._rotors = rotors = np.flatnonzero(dynamics.inertia > 0)
        self._count, self._stored_voltage = min(count, len(rotors)), stored.astype(np.float32)
        ratings, terminals = dynamics.ratings[rotors], features.bus_channels[case.machine_buses[rotors], :2]
        self._channels = np.column_stack([features.machine_channels[rotors], terminals])  # [rotor, quantity]
        self._scale = np.ones(self._channels.shape, np.float32)
        self._scale[:, np.flatnonzero(_IS_POWER)] = 1 / ratings[:, None]
        self._dispatch = case.dispatch[rotors]
        filed = [np.log(dynamics.inertia[rotors] / ratings), np.log(ratings), self._dispatch / ratings]
        filed += [dynamics.values_of(name)[rotors] for name in ("xd1", "td1")]
        self._filed = np.column_stack(filed).astype(np.float32)
        self.width = self._count * (self._channels.shape[1] + len(_FILED)) + _LOW_BUSES + 1

    def __call__(self, features: Floats) -> Floats:
        """From [event, instant, the grid's channel] to [event, instant, `width`]. NaN is unseen."""
        events, instants, _ = features.shape
        ranked = self._ranked(features)
        measured = np.take_along_axis(features, self._channels[ranked].reshape(events, 1, -1), axis=2)
        measured = measured.reshape(events, instants, self._count, -1) * self._scale[ranked][:, None]
        filed = self._filed[ranked][:, None].repeat(instants, axis=1)
        machines = np.concatenate([measured, filed], axis=3).reshape(events, instants, -1)
        voltages = self._voltages(features)
        lowest = np.take_along_axis(voltages, self._lowest(voltages)[:, None], axis=2)
        power = features[..., self._channels[:, _POWER]]
        seen_dispatch = np.where(np.isnan(power), 0, self._dispatch).sum(axis=2)
        level = np.nansum(power, axis=2) / np.where(seen_dispatch > 0, seen_dispatch, np.nan)
        return np.concatenate([machines, lowest, level[..., None]], axis=2, dtype=np.float32)

    def channels(self, features: Floats) -> list[Channel]:
        """What each channel stands for in one event, from its [instant, channel] features."""
        whole = self._features.channels
        machines = [whole[first] for first in self._channels[self._ranked(features[None])[0], 0]]
        low_buses = self._lowest(self._voltages(features[None]))[0]
        return [
            *(
                Channel(machine.element, quantity, machine.buses)
                for machine in machines
                for quantity in (*MACHINE_QUANTITIES, *_TERMINAL, *_FILED)
            ),
            *(whole[channel] for channel in self._features.bus_channels[low_buses, 0]),
            Channel("all machines", "active power", ()),
        ]

    def _ranked(self, features: Floats) -> Ints:
        """[event, rank], as indices of `_rotors`. The unseen come last."""
        angle, speed = (features[:, -1, self._channels[:, quantity]] for quantity in (_ANGLE, _SPEED))
        return np.argsort(-(abs(angle) + _HEADING_S * abs(speed)), axis=1, kind="stable")[:, : self._count]

    def _voltages(self, features: Floats) -> Floats:
        return np.asarray(features[..., self._features.bus_channels[:, 0]] / self._stored_voltage)

    def _lowest(self, voltages: Floats) -> Ints:
        return np.argsort(voltages[:, -1], axis=1, kind="stable")[:, :_LOW_BUSES]
