"""Imported once by the process that daemons are forked from, which spares each the seconds of a start."""

from tsadaemon.service import process  # noqa: F401
from tsadaemon.service.config import Config
from tsadaemon.service.intake.warm_up import warm_bundle

warm_bundle(Config())
