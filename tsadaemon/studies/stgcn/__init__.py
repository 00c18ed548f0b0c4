"""STGCN: graph convolutions over the admittance matrices, between gated convolutions over time."""

from tsadaemon.studies.stgcn.study import run

__all__ = ["run"]
