"""GENCLS: a constant voltage behind the RAW file's source impedance."""

from tsadaemon.grid.engine.signals import hypot
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.rotor import Rotor, emf_at_start


def equations(p: Parameters, unit: Unit) -> None:
    rotor = Rotor(p, unit, unit.zx, classical=True)
    rotor.connect_stator(0.0, hypot(*emf_at_start(unit, unit.zx)), unit.zx)


MODEL = Model("GENCLS", "generator", "h d", "h, zx", equations)
