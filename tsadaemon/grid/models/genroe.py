"""GENROE: GENROU with exponential saturation."""

from dataclasses import replace

from tsadaemon.grid.engine.unit import Parameters, Unit
from tsadaemon.grid.models import genrou
from tsadaemon.grid.models.blocks import exponential_saturation


def equations(p: Parameters, unit: Unit) -> None:
    genrou.round_rotor(p, unit, lambda flux: exponential_saturation(flux, p.s10, p.s12))


MODEL = replace(genrou.MODEL, name="GENROE", equations=equations)
