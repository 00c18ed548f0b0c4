"""ESDC1A: IEEE 421.5's type DC1A excitation system, which adds only a limiter's input to type DC1."""

from dataclasses import replace

from tsadaemon.grid.models import ieeex1

MODEL = replace(ieeex1.MODEL, name="ESDC1A")
