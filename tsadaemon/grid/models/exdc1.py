"""EXDC1: the IEEE type DC1 excitation system, under the name that files converted from PSLF give it."""

from dataclasses import replace

from tsadaemon.grid.models import ieeex1

MODEL = replace(ieeex1.MODEL, name="EXDC1")
