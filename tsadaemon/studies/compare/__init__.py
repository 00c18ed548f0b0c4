"""The five methods on equal terms: the same faults, as PMUs report them, up to the same instant."""

from tsadaemon.studies.compare.study import run

__all__ = ["run"]
