"""EXDC2: the 1981 IEEE type DC2 excitation system. Type DC2A adds only a limiter's input to it."""

from dataclasses import replace

from tsadaemon.grid.models import esdc2a

MODEL = replace(esdc2a.MODEL, name="EXDC2")
