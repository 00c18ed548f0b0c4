"""What the electrical controls of inverters share: from power references to limited current commands."""

from collections.abc import Callable

from tsadaemon.grid.engine.signals import State, Value, at_start, if_positive, maximum, minimum, sqrt
from tsadaemon.grid.engine.unit import Parameters
from tsadaemon.grid.models.blocks import LEAST_LAG_S, dead_zone, lag, limit, pi_regulator
from tsadaemon.grid.models.inverter import Inverter

NO_LIMIT = 999.0


class ElectricalControl:
    """During a voltage dip, or a swell, its integrators and its power order stand still."""

    def __init__(self, p: Parameters, plant: Inverter) -> None:
        self._p, self._plant = p, plant
        self.v = lag(plant.v, p.trv)
        self._per_volt = 1.0 / maximum(self.v, 0.01)
        self.dip = if_positive(maximum(p.vdip - plant.v, plant.v - (p.vup or NO_LIMIT)), 1.0, 0.0)
        self._running = 1.0 - self.dip
        plant.voltage_dip.connect(self.dip)
        # The reactive current that supports the voltage.
        sag = (p.vref0 or at_start(self.v)) - self.v
        self.support = minimum(maximum(p.kqv * dead_zone(sag, p.dbd1, p.dbd2), p.iql1), p.iqh1)

    def command(
        self,
        p_wanted: Value,
        iq_added: Value,
        iq_ceiling: Value = NO_LIMIT,
        ip_limit: Callable[[Value], Value] = lambda left: left,
        v_bias: Value = 0.0,
    ) -> None:
        """The current with priority may reach IMAX, and the other has what is left.

        `ip_limit` may lower the limit of the active current, as `iq_ceiling` may that of the reactive.
        """
        p, imax = self._p, self._p.imax or NO_LIMIT
        ip_wanted = self._power_order(p_wanted) * self._per_volt

        def active(most: Value) -> Value:
            return limit(ip_wanted, 0.0, ip_limit(most))

        def reactive(most: Value) -> Value:
            most = minimum(most, iq_ceiling)
            return limit(self._regulated(iq_added, most, v_bias) + iq_added, -most, most)

        def left_by(current: Value) -> Value:
            return sqrt(maximum(imax * imax - current * current, 0.0))

        if p.in_file["pqflag"]:
            ip = active(imax)
            iq = reactive(left_by(ip))
        else:
            iq = reactive(imax)
            ip = active(left_by(iq))
        self._plant.ip_command.connect(ip)
        self._plant.iq_command.connect(iq)

    def _power_order(self, wanted: Value) -> Value:
        p, plant = self._p, self._plant
        order = State(plant.ip_start * at_start(self.v), p.pmin, p.pmax)
        rate = (wanted - at_start(wanted - order) - order) / (p.tpord or LEAST_LAG_S)
        order.rate = self._running * minimum(maximum(rate, p.dpmin or -NO_LIMIT), p.dpmax or NO_LIMIT)
        plant.p_order.connect(order)
        return order

    def _regulated(self, iq_added: Value, most: Value, v_bias: Value) -> Value:
        """The reactive current that holds the power factor, the reactive power or the voltage."""
        p, plant, flags = self._p, self._plant, self._p.in_file
        start = at_start(plant.iq_start - iq_added)
        v = lag(plant.watched(flags["remote_bus"]).v, p.trv) if flags["remote_bus"] else self.v
        if not flags["qflag"]:
            needed = start * at_start(self.v)
        else:
            needed = plant.q_start if flags["vflag"] else at_start(v) - v_bias
        plant.q_reference_start.connect(needed)
        reference: Value = plant.q_reference
        if flags["pfflag"]:
            reference = needed * (lag(plant.p, p.tp) + 1e-6) / (plant.p_start + 1e-6)

        if not flags["qflag"]:
            current = State(start)
            current.rate = self._running * (reference * self._per_volt - current) / (p.tiq or LEAST_LAG_S)
            return current
        if flags["vflag"]:
            error = limit(reference, p.qmin, p.qmax) - plant.q
            v_wanted = pi_regulator(error, p.kqp, p.kqi * self._running, at_start(v), (p.vmin, p.vmax))
        else:
            v_wanted = limit(reference + v_bias, p.vmin, p.vmax)
        return pi_regulator(v_wanted - v, p.kvp, p.kvi * self._running, start, (-most, most))
