"""DE-ELM: 23 system-wide features, and an extreme learning machine tuned by differential evolution."""

from tsadaemon.studies.de_elm.study import run

__all__ = ["run"]
