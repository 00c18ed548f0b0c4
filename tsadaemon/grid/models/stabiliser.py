"""What stabilisers share: their choice of input, and their cut-out at abnormal voltages."""

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.signals import Value, if_positive
from tsadaemon.grid.engine.unit import Parameters, Unit
from tsadaemon.grid.models.blocks import washout
from tsadaemon.grid.models.frequency import FILTER_S, bus_frequency


def stabiliser_input(unit: Unit, code: float, remote_bus: float) -> Value:
    if code not in range(7):
        raise InputError(f"{code:g} is not an input code: they run from 1 to 6")
    if code in (2, 5, 6):
        bus = unit.terminal_at(int(remote_bus))
        return {2: bus_frequency(bus, unit.nominal_hz), 5: bus.v, 6: washout(bus.v, 1.0, FILTER_S)}[int(code)]
    of_the_machine: dict[float, Value] = {1: unit.speed, 3: electrical_power(unit), 4: unit.pm - unit.torque}
    return of_the_machine.get(code, 0.0)


def two_inputs(p: Parameters, unit: Unit) -> list[Value]:
    return [stabiliser_input(unit, p.in_file[f"mode{k}"], p.in_file[f"remote_bus{k}"]) for k in "12"]


def electrical_power(unit: Unit) -> Value:
    """At the terminals."""
    return unit.vd * unit.id + unit.vq * unit.iq


def cut_out(output: Value, v: Value, below: Value, above: Value) -> Value:
    """A threshold of zero is none."""
    if above:
        output = if_positive(v - above, 0.0, output)
    return if_positive(below - v, 0.0, output) if below else output
